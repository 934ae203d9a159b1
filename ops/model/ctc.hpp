// Connectionist temporal classification (Graves et al. 2006), in the log domain.
//
// The blank is the end token, which no reference holds. A reference of n tokens has 2 n + 1 states:
// its tokens, with a blank before, between and after them.
#pragma once

#include "ops/model/tally.hpp"

namespace ocd::ops {

struct CtcLattice {
  Sequences references;
  View<const std::int32_t, 1> lengths;  ///< [B]: frames.
  View<float, 3> scores;                ///< [B, T, V]: logits, and then log-probabilities.
  /// [2 B, T, 2 N + 1]: the log-probability of reaching each state from the start, its own frame
  /// included; and in the second half, from the end.
  View<float, 3> paths;
  View<float, 1> losses;  ///< [B], and infinite where the frames are too few for the reference.

  OCD_HOST_DEVICE int states(Index sequence) const { return 2 * references.lengths[sequence] + 1; }

  OCD_HOST_DEVICE Token token(Index sequence, int state) const {
    return state % 2 == 0 ? kEndToken : references.tokens[state / 2][sequence];
  }
};

OCD_HOST_DEVICE float log_sum(float a, float b, float c) {
  const float highest = max(max(a, b), c);
  return highest == -kInfinity
             ? highest
             : highest + logf(exp(a - highest) + exp(b - highest) + exp(c - highest));
}

/// A row is one frame.
struct CtcLogSoftmax {
  static constexpr int kTeam = kWarp;

  CtcLattice lattice;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Index count = lattice.scores.shape[2];
    float* const scores = lattice.scores.data + row * count;
    const float total = log_sum_exp(team, count, [&](int v) { return scores[v]; });
    team.for_each(count, [&](int v) { scores[v] -= total; });
  }
};

/// A row is one sequence, from its start or from its end.
struct CtcPaths {
  static constexpr int kTeam = 256;

  CtcLattice lattice;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Index batch = lattice.lengths.shape[0];
    const Index sequence = row % batch;
    const int way = row < batch ? 1 : -1;
    const int length = lattice.lengths[sequence];
    const int states = lattice.states(sequence);
    for (int step = 0; step < length; ++step) {
      const int time = way > 0 ? step : length - 1 - step;
      const float* const scores = lattice.scores[sequence][time].data;
      float* const now = lattice.paths[row][time].data;
      const float* const last = step > 0 ? lattice.paths[row][time - way].data : nullptr;
      team.for_each(states, [&](int passed) {
        const int state = way > 0 ? passed : states - 1 - passed;
        const Token token = lattice.token(sequence, state);
        float arrival = passed < 2 ? 0 : -kInfinity;
        if (step > 0) {
          const bool skips = passed >= 2 && token != lattice.token(sequence, state - 2 * way);
          arrival = log_sum(last[state], passed >= 1 ? last[state - way] : -kInfinity,
                            skips ? last[state - 2 * way] : -kInfinity);
        }
        now[state] = arrival + scores[token];
      });
      team.sync();
    }
    if (way < 0) {
      team.once(
          [&] { lattice.losses[sequence] = loss(lattice.paths[row][0].data, length, states); });
    }
  }

  static OCD_HOST_DEVICE float loss(const float* from_end, int length, int states) {
    if (length == 0) {
      return states == 1 ? 0 : kInfinity;
    }
    return -log_sum(from_end[0], states > 1 ? from_end[1] : -kInfinity, -kInfinity);
  }
};

/// The gradient of `weight` times the losses. It is 0 for padding and for an impossible reference.
/// A row is one frame, whose scores and paths it uses up.
struct CtcGradient {
  static constexpr int kTeam = kWarp;

  CtcLattice lattice;
  float weight;
  View<Real, 3> d_scores;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const auto [batch, frames, count] = d_scores.shape;
    const Index sequence = row / frames;
    const Index time = row % frames;
    const auto out = d_scores[sequence][time].data;
    if (time >= lattice.lengths[sequence] || lattice.losses[sequence] == kInfinity) {
      team.for_each(count, [&](int v) { out[v] = 0.0F; });
      return;
    }
    const int states = lattice.states(sequence);
    float* const scores = lattice.scores[sequence][time].data;
    float* const shares = lattice.paths[sequence][time].data;
    const float* const from_end = lattice.paths[batch + sequence][time].data;
    team.for_each(states,
                  [&](int s) { shares[s] += from_end[s] - scores[lattice.token(sequence, s)]; });
    // The frame's own total, not the loss, so that rounding along the paths cancels.
    const float total = log_sum_exp(team, states, [&](int s) { return shares[s]; });
    team.for_each(states, [&](int s) { shares[s] = exp(shares[s] - total); });
    team.sync();
    team.for_each(count, [&](int v) { scores[v] = exp(scores[v]); });
    team.sync();
    team.once([&] {  // States share tokens, and one member adds them up in a fixed order.
      for (int s = 0; s < states; ++s) {
        scores[lattice.token(sequence, s)] -= shares[s];
      }
    });
    team.sync();
    team.for_each(count, [&](int v) { out[v] = weight * scores[v]; });
  }
};

/// One row does it all.
struct TallyCtc {
  static constexpr int kTeam = kWarp;

  CtcLattice lattice;
  Tally* tally;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index /*row*/) const {
    const View<const float, 1> losses = lattice.losses;
    const float loss =
        team.sum(losses.size(), [&](int i) { return losses[i] == kInfinity ? 0 : losses[i]; });
    const float impossible =
        team.sum(losses.size(), [&](int i) { return losses[i] == kInfinity ? 1.0F : 0.0F; });
    team.once([&] {
      tally->ctc_loss += loss;
      tally->ctc_impossible += impossible;
    });
  }
};

}  // namespace ocd::ops
