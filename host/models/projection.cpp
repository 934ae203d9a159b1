#include "host/models/projection.hpp"

namespace ocd {

Projection::Projection(ParameterTable& table, const std::string& name, Index inputs, Index outputs,
                       int group_size)
    : group_size_(group_size),
      matrix_(table.add(name + ".weight", {outputs, inputs}, fan_in_range(inputs))),
      norm_(table.add(name + ".norm", {2, outputs}, 0)),
      running_(table.track(name + ".running", {2, outputs})) {}

Projection::Pass::Pass(ops::Arena& arena, const Projection& projection, const PassContext& context,
                       View<Real, 3> input, View<const std::int32_t, 1> lengths)
    : projection_(projection),
      context_(context),
      input_(ops::as_rows(input, projection.matrix_.shape[1])) {
  const auto [outputs, inputs] = projection.matrix_.shape;
  const auto [steps, batch, width] = input.shape;
  const Index group_size = context.trains ? projection.group_size_ : batch;
  product_ = arena.take(context.device.real_type(), {steps, batch, width / inputs * outputs});
  output_ = context.trains ? arena.take(product_.data.type(), product_.shape) : product_;
  norm_ = {product_,
           lengths,
           projection.norm_.in(context.weights.master()).data,
           static_cast<int>(outputs),
           group_size,
           arena.take<float>({batch * ops::BatchNorm::kTiles, 2, outputs}),
           arena.take<float>({ops::ceil_div(batch, group_size), 2, outputs})};
  batch_statistics_ = arena.take<float>({2, outputs});
  slopes_ = arena.take<float>(norm_.moments.shape);
}

void Projection::Pass::forward() {
  Device& device = context_.device;
  device.gemm({ops::as_rows(product_, norm_.channels), input_,
               projection_.matrix_.in(context_.weights.working()).transposed()});
  if (context_.trains) {
    device.for_each_row(norm_.tiles.shape[0], ops::TileMoments{norm_});
    device.for_each_row(norm_.moments.shape[0] + 1,
                        ops::GroupMoments{norm_, batch_statistics_.data});
  } else {
    device.for_each_row(
        1, ops::RunningMoments{norm_, projection_.running_.in(context_.weights.master()).data});
  }
  device.for_each_row(output_.shape[0] * output_.shape[1], ops::BatchNormForward{norm_, output_});
}

void Projection::Pass::backward(View<const Real, 3> d_output, float* gradient, bool through) {
  Device& device = context_.device;
  device.for_each_row(norm_.tiles.shape[0], ops::TileSlopes{norm_, d_output});
  device.for_each_row(
      slopes_.shape[0] + 1,
      ops::GroupSlopes{norm_, slopes_, batch_statistics_.data, projection_.norm_.in(gradient).data,
                       projection_.running_.in(gradient).data});
  device.for_each_row(product_.shape[0] * product_.shape[1],
                      ops::BatchNormBackward{norm_, slopes_, d_output, product_});

  const View<Real, 2> d_product = ops::as_rows(product_, norm_.channels);
  device.gemm({projection_.matrix_.in(gradient), d_product.transposed(), input_});
  if (through) {
    device.gemm({input_, d_product, projection_.matrix_.in(context_.weights.working())});
  }
}

}  // namespace ocd
