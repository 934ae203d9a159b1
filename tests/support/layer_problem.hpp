// Everything that the two passes of a recurrent layer read, on the host.
#pragma once

#include <ocd/recurrent.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "tests/reference/recurrent.hpp"
#include "tests/support/numbers.hpp"

namespace ocd::test {

/// Empty lengths and states are left out of the calls.
struct LayerProblem {
  reference::Layer layer;
  reference::LayerInputs inputs;
  reference::LayerOutputs output_gradients;
};

/// Overwrites the frames of a [T, B, width] array that lie past their sequence's end.
inline void fill_padding(const reference::Layer& layer, std::vector<double>& frames, double value) {
  const Index count = layer.shape.steps * layer.shape.batch;
  for (Index frame = 0; frame < count; ++frame) {
    if (frame / layer.shape.batch >= layer.length(frame % layer.shape.batch)) {
      const Index width = std::ssize(frames) / count;
      std::fill_n(frames.begin() + frame * width, width, value);
    }
  }
}

/// The first sequence takes every step, and the second none.
inline std::vector<std::int32_t> ragged_lengths(const RecurrentShape& shape) {
  Random random;
  std::vector lengths{static_cast<std::int32_t>(shape.steps), 0};
  while (std::ssize(lengths) < shape.batch) {
    lengths.push_back(random.integer(std::min<Index>(1, shape.steps), shape.steps));
  }
  lengths.resize(shape.batch);
  return lengths;
}

/// Has every state, and NaN in all padding. The weights shrink with their width, so that the gates
/// neither saturate nor stay linear.
inline LayerProblem random_problem(const reference::Layer& layer, RealType type) {
  const auto [steps, batch, input, hidden] = layer.shape;
  const Index rows = layer.directions() * layer.gate_rows();
  const Index cell_size = layer.cell == Cell::lstm ? layer.state_size() : 0;
  Random random;
  LayerProblem problem{
      .layer = layer,
      .inputs = {.sequences = random.reals(steps * batch * input, 1, type),
                 .input_weights = random.reals(rows * input, 2 / std::sqrt(input), type),
                 .recurrent_weights = random.reals(rows * hidden, 2 / std::sqrt(hidden), type),
                 .input_bias = random.reals(rows, 0.5),
                 .recurrent_bias = random.reals(rows, 0.5),
                 .initial_hidden = random.reals(layer.state_size(), 1),
                 .initial_cell = random.reals(cell_size, 1)},
      .output_gradients = {.sequences = random.reals(steps * layer.state_size(), 1, type),
                           .final_hidden = random.reals(layer.state_size(), 1),
                           .final_cell = random.reals(cell_size, 1)}};
  fill_padding(layer, problem.inputs.sequences, kNan);
  fill_padding(layer, problem.output_gradients.sequences, kNan);
  return problem;
}

}  // namespace ocd::test
