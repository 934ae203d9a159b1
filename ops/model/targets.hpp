// Targets of one token for each step, and the weights that policy gradient gives them.
#pragma once

#include "ops/model/script.hpp"

namespace ocd::ops {

struct SingleTargets {
  View<Token, 3> tokens;         ///< [S, B, 1]
  View<std::int32_t, 2> counts;  ///< [S, B]

  TargetSets sets() const { return {tokens, counts}; }

  OCD_HOST_DEVICE void set(Index step, Index row, Token token, bool trained) const {
    tokens[step][row][0] = token;
    counts[step][row] = trained ? 1 : 0;
  }
};

/// Each step's target is the token at its position in `sequences`, whatever the prefix.
struct PositionalTargets {
  static constexpr int kTeam = kThread;

  Sequences sequences;
  View<const std::int32_t, 1> steps;
  SingleTargets out;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team /*team*/, Index cell) const {
    const Index step = cell / steps.shape[0];
    const Index row = cell % steps.shape[0];
    out.set(step, row, gold_token(sequences, row, step), step < steps[row]);
  }
};

/// Each step's target is the member of its set that the model scores highest.
struct LikeliestTargets {
  static constexpr int kTeam = kWarp;

  TargetSets sets;
  View<const Real, 3> scores;
  SingleTargets out;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index cell) const {
    const Index step = cell / scores.shape[1];
    const Index row = cell % scores.shape[1];
    const int count = sets.counts[step][row];
    const Token token = count > 0
                            ? likeliest(team, sets.tokens[step][row], count, scores[step][row].data)
                            : kEndToken;
    team.once([&] { out.set(step, row, token, count > 0); });
  }
};

/// How many tokens each row wrote: its actions, less the end token, which one that was cut off
/// lacks.
struct CountWritten {
  static constexpr int kTeam = kThread;

  Trajectory trajectory;
  View<std::int32_t, 1> lengths;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team /*team*/, Index row) const {
    const int steps = trajectory.steps[row];
    lengths[row] = trajectory.actions[steps][row] == kEndToken ? steps - 1 : steps;
  }
};

/// Turns the cross-entropy of each row's own actions, and its gradient, into policy gradient's.
///
/// A sample's weight is its baseline less its cost, over the number of samples. A cost is errors
/// for each reference step. The baseline is the greedy copy's cost if there is one, and otherwise
/// the mean of the other samples'.
struct WeighByAdvantage {
  static constexpr int kTeam = 128;

  Copies copies;
  float gold_weight;
  View<const std::int32_t, 1> errors;
  View<const std::int32_t, 1> reference_lengths;
  View<float, 2> losses;   ///< [S, B]
  View<Real, 3> gradient;  ///< [S, B, V]

  OCD_HOST_DEVICE float weight(Index row) const {
    const RollIn kind = copies.roll_in(row, RollIn::sample);
    if (kind != RollIn::sample) {
      return kind == RollIn::reference ? gold_weight : 0;
    }
    const Index first = row - row % copies.size() + copies.gold;
    const int count = copies.greedy > 0 ? copies.greedy : copies.own;
    int gain = 0;
    for (int other = 0; other < count; ++other) {
      gain += errors[first + other] - errors[row];
    }
    const int others = copies.greedy > 0 ? count : count - 1;
    return static_cast<float>(gain) /
           static_cast<float>(others * copies.own * (reference_lengths[row] + 1));
  }

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index cell) const {
    const Index step = cell / losses.shape[1];
    const Index row = cell % losses.shape[1];
    const float factor = weight(row);
    const auto values = gradient[step][row].data;
    team.for_each(gradient.shape[2], [&](int v) { values[v] = factor * values[v]; });
    team.once([&] { losses[step][row] *= factor; });
  }
};

}  // namespace ocd::ops
