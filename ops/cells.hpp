// The equations of one unit of an LSTM or a GRU, as PyTorch defines them.
//
// A cell sees each gate's input and recurrent contribution, biases included, and one fp32 `carry`:
// the LSTM's cell state, or the GRU's unrounded hidden state. It saves four numbers for its
// gradient.
#pragma once

#include <ocd/recurrent.hpp>

#include "ops/math.hpp"

namespace ocd::ops {

constexpr int kSavedPerUnit = 4;

struct CellStep {
  float hidden;
  float carry;
  float saved[kSavedPerUnit];
};

template <int Gates>
struct CellGradient {
  float input[Gates];
  float recurrent[Gates];
  float carry;
};

struct Lstm {
  static constexpr int kGates = 4;
  static constexpr bool kCarryIsHidden = false;
  static constexpr bool kGateGradientsDiffer = false;

  template <class Math>
  static OCD_HOST_DEVICE CellStep forward(const float (&input)[kGates],
                                          const float (&recurrent)[kGates], float carry) {
    const float i = Math::sigmoid(input[0] + recurrent[0]);
    const float f = Math::sigmoid(input[1] + recurrent[1]);
    const float g = Math::tanh(input[2] + recurrent[2]);
    const float o = Math::sigmoid(input[3] + recurrent[3]);
    const float c = f * carry + i * g;
    return {o * Math::tanh(c), c, {i, f, g, o}};
  }

  /// The step's derivatives. They need no gradient, so a kernel finds them while it waits for one.
  struct Slopes {
    float gates[kGates];
    float cell;
    float forget;

    OCD_HOST_DEVICE CellGradient<kGates> backward(float d_hidden, float d_carry) const {
      const float d_cell = d_carry + d_hidden * cell;
      const float d_i = d_cell * gates[0];
      const float d_f = d_cell * gates[1];
      const float d_g = d_cell * gates[2];
      const float d_o = d_hidden * gates[3];
      return {{d_i, d_f, d_g, d_o}, {d_i, d_f, d_g, d_o}, d_cell * forget};
    }
  };

  /// `carry` is the one that the step started from.
  template <class Math>
  static OCD_HOST_DEVICE Slopes slopes(const float (&saved)[kSavedPerUnit], float carry) {
    const auto [i, f, g, o] = saved;
    const float squashed = Math::tanh(f * carry + i * g);
    return {{g * i * (1 - i), carry * f * (1 - f), i * (1 - g * g), squashed * o * (1 - o)},
            o * (1 - squashed * squashed),
            f};
  }
};

struct Gru {
  static constexpr int kGates = 3;
  static constexpr bool kCarryIsHidden = true;
  static constexpr bool kGateGradientsDiffer = true;  // The reset gate scales one side of n.

  template <class Math>
  static OCD_HOST_DEVICE CellStep forward(const float (&input)[kGates],
                                          const float (&recurrent)[kGates], float carry) {
    const float r = Math::sigmoid(input[0] + recurrent[0]);
    const float z = Math::sigmoid(input[1] + recurrent[1]);
    const float n = Math::tanh(input[2] + r * recurrent[2]);
    const float h = n + z * (carry - n);
    return {h, h, {r, z, n, recurrent[2]}};
  }

  struct Slopes {
    float gates[kGates];
    float reset;
    float update;

    OCD_HOST_DEVICE CellGradient<kGates> backward(float d_hidden, float d_carry) const {
      const float d_h = d_hidden + d_carry;
      const float d_r = d_h * gates[0];
      const float d_z = d_h * gates[1];
      const float d_n = d_h * gates[2];
      return {{d_r, d_z, d_n}, {d_r, d_z, d_n * reset}, d_h * update};
    }
  };

  template <class Math>
  static OCD_HOST_DEVICE Slopes slopes(const float (&saved)[kSavedPerUnit], float carry) {
    const auto [r, z, n, recurrent_n] = saved;
    const float slope_n = (1 - z) * (1 - n * n);
    return {{slope_n * recurrent_n * r * (1 - r), (carry - n) * z * (1 - z), slope_n}, r, z};
  }
};

/// Calls `use` with the policy that `cell` names.
template <class Use>
auto with_cell(Cell cell, const Use& use) {
  return cell == Cell::lstm ? use(Lstm{}) : use(Gru{});
}

inline Index gates_of(Cell cell) {
  return with_cell(cell, [](auto policy) { return Index{decltype(policy)::kGates}; });
}

}  // namespace ocd::ops
