// Choosing each step's action, and the targets that need no oracle.
#pragma once

#include <ocd/loss.hpp>

#include "ops/model/trajectory.hpp"
#include "ops/model/update.hpp"

namespace ocd::ops {

/// Whose actions make the prefix.
enum class RollIn : std::uint8_t {
  reference,  ///< The gold token at that position.
  sample,     ///< A draw from the model's softmax.
  greedy,     ///< The model's highest score.
};

OCD_HOST_DEVICE Token gold_token(const Sequences& references, Index row, Index step) {
  return step < references.lengths[row] ? references.tokens[step][row] : kEndToken;
}

/// Readies a trajectory whose actions have been zeroed.
struct StartTrajectory {
  static constexpr int kTeam = kThread;

  Trajectory trajectory;
  View<const std::int32_t, 1> caps;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team /*team*/, Index row) const {
    trajectory.steps[row] = caps[row];
    trajectory.prefixes[row] = 0;
  }
};

/// How a batch picks its actions.
struct Chooser {
  RollIn roll_in;
  Noise noise;           ///< Not needed by a greedy roll-in with no expert.
  Sequences references;  ///< Needed only by the reference roll-in.
  Trajectory trajectory;

  /// Every roll-in takes the token whose score plus this is highest.
  OCD_HOST_DEVICE float perturbation(Index row, int step, Token token) const {
    if (roll_in == RollIn::reference) {
      return token == gold_token(references, row, step) ? kInfinity : 0;
    }
    return roll_in == RollIn::sample
               ? to_gumbel(noise.of(row, Purpose::sample)(step, token).words[0])
               : 0;
  }

  OCD_HOST_DEVICE void record(Index row, int step, Token action) const {
    trajectory.actions[step + 1][row] = action;
    trajectory.prefixes[row] = step;
    if (action == kEndToken) {
      trajectory.steps[row] = step + 1;
    }
  }
};

struct ChooseActions {
  static constexpr int kTeam = 128;

  Chooser chooser;
  DecoderStep at;
  View<const Real, 2> scores;  ///< [B, V]
  /// [1, B, K], optional. With the update's chance beta, a step takes one of these tokens instead.
  TargetSets expert;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index index) const {
    const Index row = at.row(index);
    if (!at.is_active(row)) {
      return;
    }
    const auto score = scores[row].data;
    Token action = team.argmax(scores.shape[1], [&](int token) {
      return score[token] + chooser.perturbation(row, at.number, token);
    });
    if (expert.counts) {
      const RandomBits bits = chooser.noise.of(row, Purpose::expert)(at.number);
      if (to_uniform(bits.words[0]) < chooser.noise.update->beta) {
        action = expert.tokens[0][row][to_below(bits.words[1], expert.counts[0][row])];
      }
    }
    team.once([&] { chooser.record(row, at.number, action); });
  }
};

/// Each step's target is the gold token at its position, whatever the prefix.
struct GoldTargets {
  static constexpr int kTeam = kThread;

  Sequences references;
  View<const std::int32_t, 1> steps;
  View<Token, 3> tokens;  ///< [S, B, 1]
  View<std::int32_t, 2> counts;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team /*team*/, Index cell) const {
    const Index step = cell / counts.shape[1];
    const Index row = cell % counts.shape[1];
    tokens[step][row][0] = gold_token(references, row, step);
    counts[step][row] = step < steps[row] ? 1 : 0;
  }
};

}  // namespace ocd::ops
