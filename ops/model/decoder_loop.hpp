// All that the decoder's loop over steps reads and writes, whichever strategy runs it.
//
// S is steps, B batch, T frames, E the values' width, H the LSTM's, A the attention's and V
// vocabulary.
#pragma once

#include "ops/model/attention.hpp"
#include "ops/model/roll_in.hpp"

namespace ocd::ops {

/// The persistent kernels take no wider location filter.
constexpr int kMaxFusedTaps = 16;

struct DecoderLoop {
  AttentionMemory memory;
  View<const Real, 2> recurrent;  ///< [4 H, E + H]
  View<const Real, 2> query;      ///< [A, H]
  View<const Real, 2> output;     ///< [V, E + H]
  View<float, 2> table;           ///< [V, 4 H]: each token's part of the gates.
  const float* bias;              ///< [4 H]

  /// Whether the arrays below have room for every step. If not, steps take their entries in turn.
  bool keeps_history;
  // Entry s of these three is what step s starts from,
  View<Real, 3> states;    ///< [S + 1, B, E + H]: the context, then the hidden state.
  View<float, 3> carries;  ///< [S + 1, B, H]
  View<float, 3> weights;  ///< [S + 1, B, T]
  // and of these three what it works out.
  View<Real, 3> saved;     ///< [S, B, 4 H]
  View<float, 3> queries;  ///< [S, B, A]
  View<Real, 3> scores;    ///< [S, B, V]
};

/// The expert of a mixed roll-in, in a form that a fused loop can consult without stopping: the
/// edit-distance oracle. A default one is absent, and leaves every step to the script.
struct FusedExpert {
  Sequences references;  ///< One for each row.
  Expert choice = Expert::any;

  explicit operator bool() const { return static_cast<bool>(references.lengths); }
};

/// What the backward loop leaves for the GEMMs after it. Steps that a sequence did not take hold 0.
struct DecoderLoopGradients {
  /// [S, B, E + H]: of the state that each step leaves. On entry it has the scores' part alone, and
  /// on return the contexts' part is whole.
  View<float, 3> states;
  View<Real, 3> gates;    ///< [S, B, 4 H]
  View<Real, 3> queries;  ///< [S, B, A]
  View<float, 3> keys;    ///< [B, T, A]
  // Summing the rows of these gives the two parameters' gradients. The general loop has a row for
  // each sequence, and the persistent one for each frame.
  View<float, 2> scorer;   ///< [rows, A]
  View<float, 2> filter;   ///< [rows, K * A]
  View<float, 3> scratch;  ///< [S, B, T]
};

}  // namespace ocd::ops
