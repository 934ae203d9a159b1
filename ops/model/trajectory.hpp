// The actions that a batch takes in the decoding loop.
#pragma once

#include <ocd/oracle.hpp>

#include "ops/primitives.hpp"

namespace ocd::ops {

/// The end token, which also stands before the first action.
constexpr Token kEndToken = 0;

struct Trajectory {
  /// [S + 1, B]: the model reads row s at step s, and the action that it takes goes in row s + 1.
  /// Row 0, and all that no step reaches, hold the end token.
  View<Token, 2> actions;
  /// [B]: the steps that each sequence takes, the one that ends it included. Until then, its cap.
  View<std::int32_t, 1> steps;
  /// [B]: the length of the last prefix that each sequence has acted on.
  View<std::int32_t, 1> prefixes;

  Index capacity() const { return actions.shape[0] - 1; }

  /// The tokens that the model was fed: every action but a sequence's last.
  Sequences hypotheses() const { return {actions.slice(0, 1, capacity()), prefixes}; }

  /// Every action, with the end token if there is one.
  Sequences taken() const { return {actions.slice(0, 1, capacity()), steps}; }
};

/// One step of the loop, for a range of the batch's rows.
struct DecoderStep {
  View<const std::int32_t, 1> steps;  ///< The trajectory's.
  int number;
  Range rows;

  OCD_HOST_DEVICE Index row(Index index) const { return rows.first + index; }
  OCD_HOST_DEVICE bool is_active(Index row) const { return number < steps[row]; }
};

}  // namespace ocd::ops
