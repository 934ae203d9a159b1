// The tensors of a bidirectional layer whose input is twice its hidden width, as inside an encoder.
#pragma once

#include <ocd/recurrent.hpp>

#include <cstdint>
#include <vector>

#include "bench/tensor.hpp"

namespace ocd::bench {

inline constexpr Index kDirections = 2;

enum class Pass : std::uint8_t {
  forward,  ///< Inference: nothing is kept for a backward pass.
  train,    ///< Forward and backward, with the gradients of the input and of every weight.
};

struct RecurrentSpec {
  Cell cell = Cell::lstm;
  Index steps = 0;
  Index batch = 0;
  Index hidden = 0;
  bool ragged = true;  ///< Lengths are uniform from half the steps to all of them, and unsorted.

  Index input() const { return kDirections * hidden; }
  Index output() const { return kDirections * hidden; }
  Index frames() const { return steps * batch; }
  Index gates() const { return cell == Cell::lstm ? 4 : 3; }
  Index gate_rows() const { return gates() * hidden; }
  RecurrentShape shape() const { return {steps, batch, input(), hidden}; }

  bool operator==(const RecurrentSpec&) const = default;
};

/// What a layer reads, or the gradient with respect to it, laid out as in <ocd/recurrent.hpp>.
struct LayerTensors {
  Tensor sequences;
  Tensor input_weights;
  Tensor recurrent_weights;
  Tensor input_bias;
  Tensor recurrent_bias;
};

/// Starts as zeros. The gradients of the weights are always fp32.
struct LayerResults {
  LayerResults(const RecurrentSpec& spec, Format format);

  void poison() const;

  Tensor outputs;
  LayerTensors gradients;
};

/// Random fp32 numbers at the scale of PyTorch's initialisation.
struct RecurrentData {
  explicit RecurrentData(const RecurrentSpec& wanted);

  RecurrentSpec spec;
  std::vector<std::int32_t> lengths;
  LayerTensors inputs;
  Tensor output_gradient;
};

}  // namespace ocd::bench
