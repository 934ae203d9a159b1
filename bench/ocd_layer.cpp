#include "bench/ocd_layer.hpp"

namespace ocd::bench {
namespace {

float* floats(const Tensor& tensor) {
  return tensor.buffer().data<float>();
}

}  // namespace

OcdLayer::OcdLayer(const RecurrentData& data, const RecurrentOptions& options)
    : spec_(data.spec),
      options_(options),
      plan_(plan_recurrent(context().limits(), options, spec_.shape())),
      format_(options.precision == Precision::bf16 ? Format::bf16 : Format::fp32),
      lengths_(data.lengths),
      inputs_{data.inputs.sequences.converted(format_),
              data.inputs.input_weights.converted(format_),
              data.inputs.recurrent_weights.converted(format_),
              data.inputs.input_bias.converted(Format::fp32),
              data.inputs.recurrent_bias.converted(Format::fp32)},
      output_gradient_(data.output_gradient.converted(format_)),
      results_(spec_, format_),
      tape_(plan_.tape_bytes),
      workspace_(plan_.workspace_bytes) {}

void OcdLayer::enqueue(Pass pass) const {
  const RecurrentInputs inputs = input_views();
  const Bytes tape = pass == Pass::train ? tape_.bytes() : Bytes{};
  recurrent_forward(context(), options_, inputs,
                    {.sequences = frames_view(results_.outputs), .tape = tape}, workspace_.bytes());
  if (pass == Pass::train) {
    recurrent_backward(context(), options_, inputs,
                       {.sequences = frames_view(output_gradient_), .tape = tape}, gradient_views(),
                       workspace_.bytes());
  }
}

View<Real, 3> OcdLayer::frames_view(const Tensor& tensor) const {
  return {tensor.real(), {spec_.steps, spec_.batch, tensor.size() / spec_.frames()}};
}

RecurrentInputs OcdLayer::input_views() const {
  const Index rows = spec_.gate_rows();
  return {.sequences = frames_view(inputs_.sequences),
          .lengths = {lengths_.data<std::int32_t>(), {spec_.batch}},
          .weights = {{inputs_.input_weights.real(), {kDirections, rows, spec_.input()}},
                      {inputs_.recurrent_weights.real(), {kDirections, rows, spec_.hidden}},
                      {floats(inputs_.input_bias), {kDirections, rows}},
                      {floats(inputs_.recurrent_bias), {kDirections, rows}}}};
}

RecurrentInputGradients OcdLayer::gradient_views() const {
  const LayerTensors& gradients = results_.gradients;
  const Index rows = spec_.gate_rows();
  return {.sequences = frames_view(gradients.sequences),
          .weights = {{floats(gradients.input_weights), {kDirections, rows, spec_.input()}},
                      {floats(gradients.recurrent_weights), {kDirections, rows, spec_.hidden}},
                      {floats(gradients.input_bias), {kDirections, rows}},
                      {floats(gradients.recurrent_bias), {kDirections, rows}}}};
}

}  // namespace ocd::bench
