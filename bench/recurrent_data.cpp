#include "bench/recurrent_data.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace ocd::bench {
namespace {

std::vector<std::int32_t> draw_lengths(const RecurrentSpec& spec) {
  const auto steps = static_cast<std::int32_t>(spec.steps);
  std::mt19937 generator(spec.batch);
  std::uniform_int_distribution<std::int32_t> length(spec.ragged ? steps / 2 : steps, steps);
  std::vector<std::int32_t> lengths(spec.batch);
  std::ranges::generate(lengths, [&] { return length(generator); });
  lengths[spec.batch / 2] = steps;  // A batch is padded to its longest sequence.
  return lengths;
}

template <class MakeParameter>
LayerTensors layer_tensors(const RecurrentSpec& spec, Tensor sequences, MakeParameter parameter) {
  const Index rows = kDirections * spec.gate_rows();
  return {std::move(sequences), parameter(rows * spec.input()), parameter(rows * spec.hidden),
          parameter(rows), parameter(rows)};
}

}  // namespace

LayerResults::LayerResults(const RecurrentSpec& spec, Format format)
    : outputs(format, spec.frames() * spec.output()),
      gradients(layer_tensors(spec, Tensor(format, spec.frames() * spec.input()),
                              [](Index size) { return Tensor(Format::fp32, size); })) {}

void LayerResults::poison() const {
  for (const Tensor* tensor :
       {&outputs, &gradients.sequences, &gradients.input_weights, &gradients.recurrent_weights,
        &gradients.input_bias, &gradients.recurrent_bias}) {
    tensor->buffer().poison();
  }
}

RecurrentData::RecurrentData(const RecurrentSpec& wanted)
    : spec(wanted), lengths(draw_lengths(wanted)) {
  std::uint64_t seed = 0;
  const auto random = [&](Index size, float bound) {
    return Tensor::random(Format::fp32, size, bound, ++seed);
  };
  const float weight_bound = 1 / std::sqrt(static_cast<float>(spec.hidden));
  inputs = layer_tensors(spec, random(spec.frames() * spec.input(), 1),
                         [&](Index size) { return random(size, weight_bound); });
  output_gradient = random(spec.frames() * spec.output(), 1);
}

}  // namespace ocd::bench
