#include "host/models/encoder.hpp"

#include "ops/cells.hpp"

namespace ocd {

Encoder::Encoder(ParameterTable& table, const EncoderOptions& options, Index input_width,
                 bool general_only)
    : options_(options),
      strategy_(general_only ? RecurrentStrategy::general : RecurrentStrategy::automatic) {
  const Index gates = ops::gates_of(options.cell) * options.hidden;
  const float range = fan_in_range(options.hidden);
  for (int layer = 0; layer < options.layers; ++layer) {
    const std::string name = message("encoder.", layer, ".");
    layers_.push_back({table.add(name + "weight_ih", {2, gates, input_width}, range),
                       table.add(name + "weight_hh", {2, gates, options.hidden}, range),
                       table.add(name + "bias_ih", {2, gates}, range),
                       table.add(name + "bias_hh", {2, gates}, range),
                       table.add(name + "norm", {2, width()}, 0)});
    input_width = width();
    if (options.projection > 0 && layer + 1 < options.layers) {
      layers_.back().projection.emplace(table, name + "projection", width(), options.projection,
                                        options.norm_group);
      input_width = options.projection;
    }
  }
}

Encoder::Pass::Pass(ops::Arena& arena, const Encoder& encoder, const PassContext& context,
                    View<const Real, 3> input, View<const std::int32_t, 1> lengths, bool through)
    : encoder_(encoder),
      context_(context),
      options_{encoder.options_.cell, Direction::both, context.device.precision(),
               encoder.strategy_},
      through_(through) {
  const Weights& weights = context.weights;
  const RealType type = context.device.real_type();
  const Index steps = input.shape[0];
  const Index batch = input.shape[1];
  const Index width = encoder.width();
  const Index draws = ops::round_up(width, ops::LayerNorm::kDrawsPerCall);
  std::size_t workspace = 0;
  Index widest_input = through ? input.shape[2] : 0;
  for (const Layer& layer : encoder.layers_) {
    const RecurrentPlan plan = context.device.plan_recurrent(
        options_, {steps, batch, input.shape[2], encoder.options_.hidden});
    workspace = std::max(workspace, plan.workspace_bytes);
    Activations& next = layers_.emplace_back();
    next.inputs = {
        input,
        lengths,
        {layer.input.in(weights.working()), layer.recurrent.in(weights.working()),
         layer.input_bias.in(weights.master()), layer.recurrent_bias.in(weights.master())}};
    next.states = {.sequences = arena.take(type, {steps, batch, width}),
                   .tape = context.trains ? arena.take_bytes(plan.tape_bytes) : Bytes{}};
    next.norm = {next.states.sequences,
                 lengths,
                 layer.norm.in(weights.master()).data,
                 context.noise ? encoder.options_.dropout : 0,
                 arena.take<float>({steps, batch, 2}),
                 arena.take<std::uint16_t>({steps, batch, context.trains ? draws : 0})};
    next.output = &layer == &encoder.layers_.back()
                      ? arena.take(type, {batch, steps, width}).transposed()
                      : arena.take(type, {steps, batch, width});
    input = layer.projection
                ? next.projection.emplace(arena, *layer.projection, context, next.output, lengths)
                      .output()
                : next.output;
    widest_input = std::max(widest_input, input.shape[2]);
  }
  workspace_ = arena.take_bytes(workspace);
  if (context.trains) {
    d_states_ = arena.take(type, {steps, batch, width});
    d_inputs_ = arena.take(type, {steps, batch, widest_input}).data;
    d_affine_terms_ = arena.take<float>({steps, batch, 2 * width});
    partials_ = ops::take_column_partials(arena, 2 * width);
  }
}

void Encoder::Pass::forward() {
  Device& device = context_.device;
  for (int index = 0; Activations & layer : layers_) {
    device.recurrent_forward(options_, layer.inputs, layer.states, workspace_);
    device.for_each_row(layer.output.shape[0] * layer.output.shape[1],
                        ops::LayerNormForward{layer.norm, context_.noise, index++, layer.output});
    if (layer.projection) {
      layer.projection->forward();
    }
  }
}

View<const Real, 3> Encoder::Pass::backward(View<const Real, 3> d_output, float* gradient) {
  Device& device = context_.device;
  d_output = d_output.transposed();
  for (std::size_t index = layers_.size(); index-- > 0;) {
    const Layer& layer = encoder_.layers_[index];
    Activations& kept = layers_[index];
    if (kept.projection) {
      kept.projection->backward(d_output, gradient, true);
      d_output = kept.output;
    }
    const auto d_input = index > 0 || through_
                             ? View<Real, 3>(d_inputs_, kept.inputs.sequences.shape)
                             : View<Real, 3>{};
    device.for_each_row(d_states_.shape[0] * d_states_.shape[1],
                        ops::LayerNormBackward{kept.norm, d_output, d_states_, d_affine_terms_});
    ops::sum_columns(device, ops::flatten(d_affine_terms_), layer.norm.in(gradient).data,
                     partials_);
    device.recurrent_backward(options_, kept.inputs,
                              {.sequences = d_states_, .tape = kept.states.tape},
                              {d_input,
                               {layer.input.in(gradient), layer.recurrent.in(gradient),
                                layer.input_bias.in(gradient), layer.recurrent_bias.in(gradient)}},
                              workspace_);
    d_output = d_input;
  }
  return d_output;
}

}  // namespace ocd
