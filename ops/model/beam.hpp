// One step of beam search. An example has K neighbouring rows, one for each hypothesis.
//
// The K best one-token extensions of the live hypotheses are kept. Those that end leave the beam
// for a list of the N best finished ones, so a beam of 1 is greedy.
#pragma once

#include "ops/model/trajectory.hpp"

namespace ocd::ops {

struct BeamOptions {
  int width = 1;  ///< K
  int best = 1;   ///< N
  /// A hypothesis scores its log-probability over steps^length_exponent, the end token's included.
  float length_exponent = 0.5F;
  int min_length = 0;  ///< Tokens before the end token, as far as the cap allows.

  OCD_HOST_DEVICE float score(float log_probability, int steps) const {
    return log_probability / powf(static_cast<float>(steps), length_exponent);
  }
};

/// A hypothesis that ended, or that the cap cut off. Its last action is the one at step `steps` - 1
/// of row `row`.
struct Finished {
  float score = -kInfinity;  ///< As it stays in an empty place of the list.
  float log_probability = 0;
  int steps = 0;
  int row = 0;
};

struct Beams {
  BeamOptions options;
  View<const std::int32_t, 1> caps;  ///< [B]
  /// Of B K rows. `steps` is the cap for a live row, and 0 for an idle one.
  Trajectory trajectory;
  View<std::int32_t, 2> parents;     ///< [S, B K]: the row that each step's action extends.
  View<float, 1> log_probabilities;  ///< [B K]
  View<Finished, 2> finished;        ///< [B, N], best first.
  View<float, 2> candidates;         ///< [B K, V], scratch.
  View<Token, 1> heads;              ///< [B K], scratch: each row's best candidate left.
};

/// A row is one example.
struct StartBeams {
  static constexpr int kTeam = kWarp;

  Beams beams;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index example) const {
    team.for_each(beams.options.width, [&](int k) {
      const Index row = example * beams.options.width + k;
      beams.trajectory.steps[row] = k == 0 ? beams.caps[example] : 0;
      beams.log_probabilities[row] = 0;
    });
    team.for_each(beams.options.best, [&](int n) { beams.finished[example][n] = Finished{}; });
  }
};

/// Scores every extension of a row.
struct ExtendBeams {
  static constexpr int kTeam = 256;

  Beams beams;
  DecoderStep at;
  View<const Real, 2> scores;  ///< [B K, V]

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index index) const {
    const Index row = at.row(index);
    const Index count = scores.shape[1];
    float* const candidates = beams.candidates[row].data;
    Token head = 0;
    if (at.is_active(row)) {
      const auto score = scores[row].data;
      const float base = beams.log_probabilities[row] -
                         log_sum_exp(team, count, [&](int v) -> float { return score[v]; });
      const bool may_end = at.number >= beams.options.min_length;
      team.for_each(count, [&](int v) {
        const float extended = base + score[v];
        candidates[v] = v != kEndToken || may_end ? extended : -kInfinity;
      });
      head = team.argmax(count, [&](int v) { return candidates[v]; });
    } else {
      team.once([&] { candidates[0] = -kInfinity; });
    }
    team.once([&] { beams.heads[row] = head; });
  }
};

/// A row is one example, whose K rows it refills from the best candidates.
struct PruneBeams {
  static constexpr int kTeam = 256;

  Beams beams;
  int step;
  Index first_example;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index index) const {
    const Index example = first_example + index;
    const int width = beams.options.width;
    const Index first = example * width;
    const auto head_of = [&](Index row) { return beams.candidates[row][beams.heads[row]]; };
    for (Index row = first; row < first + width; ++row) {
      const Index parent = first + team.argmax(width, [&](int k) { return head_of(first + k); });
      const float log_probability = head_of(parent);
      const Token token = beams.heads[parent];
      float* const candidates = beams.candidates[parent].data;
      team.sync();  // Every member has read the head that is about to be taken.
      team.once([&] {
        candidates[token] = -kInfinity;
        place(example, row, parent, token, log_probability);
      });
      if (log_probability > -kInfinity) {
        team.sync();
        const Token head =
            team.argmax(beams.candidates.shape[1], [&](int v) { return candidates[v]; });
        team.once([&] { beams.heads[parent] = head; });
      }
      team.sync();
    }
    team.once([&] { retire_hopeless(example); });
  }

  OCD_HOST_DEVICE void place(Index example, Index row, Index parent, Token token,
                             float log_probability) const {
    const bool exists = log_probability > -kInfinity;
    const bool finishes = token == kEndToken || step + 1 == beams.caps[example];
    beams.trajectory.actions[step + 1][row] = token;
    beams.trajectory.steps[row] = exists && !finishes ? beams.caps[example] : 0;
    beams.parents[step][row] = static_cast<int>(parent);
    beams.log_probabilities[row] = log_probability;
    if (exists && finishes) {
      finish(beams.finished[example], {beams.options.score(log_probability, step + 1),
                                       log_probability, step + 1, static_cast<int>(row)});
    }
  }

  static OCD_HOST_DEVICE void finish(const View<Finished, 1>& list, const Finished& hypothesis) {
    for (Index n = list.shape[0] - 1; n >= 0 && hypothesis.score > list[n].score; --n) {
      if (n + 1 < list.shape[0]) {
        list[n + 1] = list[n];
      }
      list[n] = hypothesis;
    }
  }

  /// A log-probability only falls, so a hypothesis can do no better than keep it until the cap.
  /// Once that would not earn the best of them a place, the search is over.
  OCD_HOST_DEVICE void retire_hopeless(Index example) const {
    const BeamOptions& options = beams.options;
    const View<std::int32_t, 1> steps =
        beams.trajectory.steps.slice(0, example * options.width, options.width);
    for (int k = 0; k < options.width; ++k) {
      const float at_best =
          options.score(beams.log_probabilities[example * options.width + k], beams.caps[example]);
      if (steps[k] > 0 && at_best > beams.finished[example][options.best - 1].score) {
        return;
      }
    }
    for (int k = 0; k < options.width; ++k) {
      steps[k] = 0;
    }
  }
};

}  // namespace ocd::ops
