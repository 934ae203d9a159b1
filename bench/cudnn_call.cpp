#include "bench/cudnn_call.hpp"

#include <string>

static_assert(CUDNN_MAJOR >= 9, "older versions want the lengths on the device too");

namespace ocd::bench {
namespace {

/// cuDNN has no query for what it supports, and refuses with many different codes.
void accept(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS) {
    throw Unsupported(std::string(call) + ": " + cudnnGetErrorString(status));
  }
}

template <class Descriptor>
Descriptor create(cudnnStatus_t (*creator)(Descriptor*)) {
  Descriptor descriptor = nullptr;
  accept(creator(&descriptor), "creating a descriptor");
  return descriptor;
}

cudnnDataType_t data_type(Format format) {
  constexpr cudnnDataType_t kTypes[] = {CUDNN_DATA_FLOAT, CUDNN_DATA_BFLOAT16, CUDNN_DATA_HALF};
  return kTypes[static_cast<int>(format)];
}

cudnnMathType_t math_type(Precision precision) {
  switch (precision) {
    case Precision::fp32:
      return CUDNN_FMA_MATH;
    case Precision::tf32:
      return CUDNN_DEFAULT_MATH;  // Which lets fp32 products use TF32.
    default:
      return CUDNN_TENSOR_OP_MATH;
  }
}

void* address(const Tensor& tensor) {
  return tensor.buffer().data();
}

}  // namespace

cudnnHandle_t make_cudnn_handle(cudaStream_t on) {
  cudnnHandle_t handle = nullptr;
  accept(cudnnCreate(&handle), "cudnnCreate");
  accept(cudnnSetStream(handle, on), "cudnnSetStream");
  return handle;
}

CudnnCall::CudnnCall(cudnnHandle_t handle, const RecurrentData& data,
                     const RecurrentWorkload& workload, const CudnnVariant& variant,
                     const CudnnShare& share)
    : handle_(handle),
      spec_(data.spec),
      precision_(workload.precision),
      pass_(workload.pass),
      variant_(variant),
      first_direction_(share.first_direction),
      directions_(share.directions),
      rows_(std::ssize(share.frames)),
      frames_(share.frames) {
  describe_layer();
  describe_state();
  input_descriptor_ = describe_frames(spec_.input(), share.lengths);
  output_descriptor_ = describe_frames(output_width(), share.lengths);
  allocate();
  load(data);
}

void CudnnCall::describe_layer() {
  dropout_.reset(create(cudnnCreateDropoutDescriptor));
  accept(cudnnSetDropoutDescriptor(dropout_.get(), handle_, /*dropout=*/0, nullptr, 0, /*seed=*/0),
         "cudnnSetDropoutDescriptor");

  const auto hidden = static_cast<int>(spec_.hidden);
  layer_.reset(create(cudnnCreateRNNDescriptor));
  accept(cudnnSetRNNDescriptor_v8(
             layer_.get(), variant_.algorithm, spec_.cell == Cell::lstm ? CUDNN_LSTM : CUDNN_GRU,
             CUDNN_RNN_DOUBLE_BIAS, directions_ == 1 ? CUDNN_UNIDIRECTIONAL : CUDNN_BIDIRECTIONAL,
             CUDNN_LINEAR_INPUT, data_type(variant_.format), /*mathPrec=*/CUDNN_DATA_FLOAT,
             math_type(precision_), static_cast<int>(spec_.input()), hidden, /*projSize=*/hidden,
             /*numLayers=*/1, dropout_.get(),
             variant_.layout == CudnnLayout::packed ? CUDNN_RNN_PADDED_IO_DISABLED
                                                    : CUDNN_RNN_PADDED_IO_ENABLED),
         "cudnnSetRNNDescriptor_v8");
  if (variant_.algorithm == CUDNN_RNN_ALGO_PERSIST_DYNAMIC) {
    accept(cudnnBuildRNNDynamic(handle_, layer_.get(), static_cast<int>(spec_.batch)),
           "cudnnBuildRNNDynamic");
  }
}

/// cuDNN wants this descriptor even when no initial or final state is passed.
void CudnnCall::describe_state() {
  const auto batch = static_cast<int>(spec_.batch);
  const auto hidden = static_cast<int>(spec_.hidden);
  const int extents[] = {static_cast<int>(directions_), batch, hidden};
  const int strides[] = {batch * hidden, hidden, 1};
  state_.reset(create(cudnnCreateTensorDescriptor));
  accept(cudnnSetTensorNdDescriptor(state_.get(), data_type(variant_.format), 3, extents, strides),
         "cudnnSetTensorNdDescriptor");
}

CudnnCall::DataDescriptor CudnnCall::describe_frames(
    Index width, const std::vector<std::int32_t>& lengths) const {
  DataDescriptor descriptor(create(cudnnCreateRNNDataDescriptor));
  accept(cudnnSetRNNDataDescriptor(descriptor.get(), data_type(variant_.format),
                                   variant_.layout == CudnnLayout::packed
                                       ? CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED
                                       : CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED,
                                   static_cast<int>(spec_.steps), static_cast<int>(spec_.batch),
                                   static_cast<int>(width), lengths.data(),
                                   /*paddingFill=*/nullptr),
         "cudnnSetRNNDataDescriptor");
  return descriptor;
}

void CudnnCall::allocate() {
  std::size_t weight_bytes = 0;
  std::size_t workspace_bytes = 0;
  std::size_t reserve_bytes = 0;
  accept(cudnnGetRNNWeightSpaceSize(handle_, layer_.get(), &weight_bytes),
         "cudnnGetRNNWeightSpaceSize");
  accept(cudnnGetRNNTempSpaceSizes(handle_, layer_.get(), mode(), input_descriptor_.get(),
                                   &workspace_bytes, &reserve_bytes),
         "cudnnGetRNNTempSpaceSizes");

  const Format format = variant_.format;
  inputs_ = Tensor(format, spec_.frames() * spec_.input());
  outputs_ = Tensor(format, spec_.frames() * output_width());
  weights_ = Tensor(format, static_cast<Index>(weight_bytes) / size_of(format));
  input_gradient_ = Tensor(format, inputs_.size());
  output_gradient_ = Tensor(format, outputs_.size());
  weight_gradient_ = Tensor(format, weights_.size());
  workspace_ = Buffer(workspace_bytes);
  reserve_ = Buffer(reserve_bytes);
}

void CudnnCall::load(const RecurrentData& data) const {
  add_rows(inputs_.rows(0, spec_.input()), our_inputs(data.inputs.sequences), rows_, spec_.input());
  add_rows(output_gradient_.rows(0, output_width()), our_outputs(data.output_gradient), rows_,
           output_width());
  for_each_parameter(weights_, data.inputs, [](const Rows& cudnn, const Rows& ours, Index size) {
    add_rows(cudnn, ours, 1, size);
  });
}

void CudnnCall::add_results(const LayerResults& results) const {
  add_rows(our_outputs(results.outputs), outputs_.rows(0, output_width()), rows_, output_width());
  add_rows(our_inputs(results.gradients.sequences), input_gradient_.rows(0, spec_.input()), rows_,
           spec_.input());
  for_each_parameter(
      weight_gradient_, results.gradients,
      [](const Rows& cudnn, const Rows& ours, Index size) { add_rows(ours, cudnn, 1, size); });
}

Rows CudnnCall::our_inputs(const Tensor& tensor) const {
  return tensor.rows(0, spec_.input(), frames_.data<std::int32_t>());
}

Rows CudnnCall::our_outputs(const Tensor& tensor) const {
  return tensor.rows(first_direction_ * spec_.hidden, spec_.output(), frames_.data<std::int32_t>());
}

/// cuDNN numbers a direction's input gates and then its recurrent ones, in PyTorch's order.
void CudnnCall::for_each_parameter(const Tensor& space, const LayerTensors& ours,
                                   const CopyRow& copy) const {
  const decltype(state_) matrix_shape(create(cudnnCreateTensorDescriptor));
  const decltype(state_) bias_shape(create(cudnnCreateTensorDescriptor));
  for (int direction = 0; direction < directions_; ++direction) {
    for (int id = 0; id < 2 * spec_.gates(); ++id) {
      Rows matrix{.format = space.format()};
      Rows bias{.format = space.format()};
      accept(cudnnGetRNNWeightParams(handle_, layer_.get(), direction, space.buffer().size(),
                                     address(space), id, matrix_shape.get(), &matrix.first,
                                     bias_shape.get(), &bias.first),
             "cudnnGetRNNWeightParams");

      const bool recurrent = id >= spec_.gates();
      const Tensor& our_matrix = recurrent ? ours.recurrent_weights : ours.input_weights;
      const Tensor& our_bias = recurrent ? ours.recurrent_bias : ours.input_bias;
      const Index gate = (first_direction_ + direction) * spec_.gates() + id % spec_.gates();
      const Index matrix_size = spec_.hidden * (recurrent ? spec_.hidden : spec_.input());
      copy(matrix, our_matrix.rows(gate * matrix_size, 0), matrix_size);
      copy(bias, our_bias.rows(gate * spec_.hidden, 0), spec_.hidden);
    }
  }
}

cudnnForwardMode_t CudnnCall::mode() const {
  return pass_ == Pass::train ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE;
}

void CudnnCall::enqueue() const {
  accept(
      cudnnRNNForward(handle_, layer_.get(), mode(), /*devSeqLengths=*/nullptr,
                      input_descriptor_.get(), address(inputs_), output_descriptor_.get(),
                      address(outputs_), state_.get(), /*hx=*/nullptr, /*hy=*/nullptr, state_.get(),
                      /*cx=*/nullptr, /*cy=*/nullptr, weights_.buffer().size(), address(weights_),
                      workspace_.size(), workspace_.data(), reserve_.size(), reserve_.data()),
      "cudnnRNNForward");
  if (pass_ == Pass::train) {
    enqueue_backward();
  }
}

void CudnnCall::enqueue_backward() const {
  const std::size_t weight_bytes = weights_.buffer().size();
  accept(cudnnRNNBackwardData_v8(
             handle_, layer_.get(), /*devSeqLengths=*/nullptr, output_descriptor_.get(),
             address(outputs_), address(output_gradient_), input_descriptor_.get(),
             address(input_gradient_), state_.get(), /*hx=*/nullptr, /*dhy=*/nullptr,
             /*dhx=*/nullptr, state_.get(), /*cx=*/nullptr, /*dcy=*/nullptr, /*dcx=*/nullptr,
             weight_bytes, address(weights_), workspace_.size(), workspace_.data(), reserve_.size(),
             reserve_.data()),
         "cudnnRNNBackwardData_v8");

  // cuDNN can only add to the weights' gradient.
  cudaStream_t own_stream = nullptr;
  accept(cudnnGetStream(handle_, &own_stream), "cudnnGetStream");
  check(cudaMemsetAsync(address(weight_gradient_), 0, weight_bytes, own_stream));
  accept(cudnnRNNBackwardWeights_v8(
             handle_, layer_.get(), CUDNN_WGRAD_MODE_ADD, /*devSeqLengths=*/nullptr,
             input_descriptor_.get(), address(inputs_), state_.get(), /*hx=*/nullptr,
             output_descriptor_.get(), address(outputs_), weight_bytes, address(weight_gradient_),
             workspace_.size(), workspace_.data(), reserve_.size(), reserve_.data()),
         "cudnnRNNBackwardWeights_v8");
}

/// Zeros, not NaN: cuDNN may leave padding unwritten, and then multiply it by zero.
void CudnnCall::poison() const {
  for (const Tensor* tensor : {&outputs_, &input_gradient_, &weight_gradient_}) {
    tensor->buffer().clear();
  }
}

}  // namespace ocd::bench
