// Choosing each step's action.
#pragma once

#include <ocd/loss.hpp>

#include "ops/model/trajectory.hpp"
#include "ops/model/update.hpp"

namespace ocd::ops {

// A script says, before the loop runs, how each step picks its action: an entry is the token to
// take, or one of these cues.
constexpr Token kGreedy = -1;  ///< The model's highest score.
constexpr Token kSample = -2;  ///< A draw from the model's softmax.
constexpr Token kGreedyButNotEnd = -3;
constexpr Token kSampleButNotEnd = -4;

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
  Trajectory trajectory;
  View<const Token, 2> script;  ///< [S, B]. Without one, every step is greedy.
  Noise noise;                  ///< For samples.
  int copies = 1;               ///< Neighbouring rows that share an example, but not their draws.

  OCD_HOST_DEVICE Token cue(Index row, int step) const {
    return script ? script[step][row] : kGreedy;
  }

  OCD_HOST_DEVICE Random random(Index row, Purpose purpose) const {
    return noise.of(row, purpose, static_cast<int>(row) % copies);
  }

  /// Every step takes the token whose score plus this is highest.
  OCD_HOST_DEVICE float perturbation(Index row, int step, Token token) const {
    const Token given = cue(row, step);
    if (given >= 0) {
      return token == given ? kInfinity : 0;
    }
    if (token == kEndToken && (given == kGreedyButNotEnd || given == kSampleButNotEnd)) {
      return -kInfinity;
    }
    return given == kSample || given == kSampleButNotEnd
               ? to_gumbel(random(row, Purpose::sample)(step, token).words[0])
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

/// What a step of a mixed roll-in takes when it is not the model's turn.
enum class Expert : std::uint8_t {
  any,        ///< An optimal token, drawn uniformly.
  likeliest,  ///< The optimal token that the model scores highest.
  gold,       ///< The reference's token at that position. The roll-in runs for the gold length.
};

OCD_HOST_DEVICE bool is_experts_turn(const RandomBits& bits, const Noise& noise) {
  return to_uniform(bits.words[0]) < noise.update->beta;
}

/// The member of a set with the highest score.
template <class Team>
OCD_HOST_DEVICE Token likeliest(Team team, const View<const Token, 1>& set, int count,
                                RealPointer<const Real> scores) {
  return set[team.argmax(count, [&](int i) -> float { return scores[set[i]]; })];
}

struct ChooseActions {
  static constexpr int kTeam = 128;

  Chooser chooser;
  DecoderStep at;
  View<const Real, 2> scores;  ///< [B, V]
  /// [1, B, K], optional. With the update's chance beta, a step that the script leaves to the model
  /// takes one of these tokens instead.
  TargetSets optimal;
  Expert expert;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index index) const {
    const Index row = at.row(index);
    if (!at.is_active(row)) {
      return;
    }
    const Token action = choose(team, row);
    team.sync();  // Every member has read the row's length, which an end token changes.
    team.once([&] { chooser.record(row, at.number, action); });
  }

  template <class Team>
  OCD_HOST_DEVICE Token choose(Team team, Index row) const {
    if (const Token given = chooser.cue(row, at.number); given >= 0) {
      return given;
    }
    const auto score = scores[row].data;
    if (optimal.counts) {
      const RandomBits bits = chooser.random(row, Purpose::expert)(at.number);
      if (is_experts_turn(bits, chooser.noise)) {
        const int count = optimal.counts[0][row];
        return expert == Expert::likeliest ? likeliest(team, optimal.tokens[0][row], count, score)
                                           : optimal.tokens[0][row][to_below(bits.words[1], count)];
      }
    }
    return team.argmax(scores.shape[1], [&](int token) {
      return score[token] + chooser.perturbation(row, at.number, token);
    });
  }
};

}  // namespace ocd::ops
