// Writing a roll-in's script, and DAgger's store of past trajectories.
#pragma once

#include "ops/model/roll_in.hpp"

namespace ocd::ops {

/// Whose actions make the prefix.
enum class RollIn : std::uint8_t {
  reference,  ///< The gold token at that position.
  sample,     ///< A draw from the model's softmax.
  greedy,     ///< The model's highest score.
};

/// An example's rows in a batch: first any that follow the reference, then any greedy ones, then
/// those that follow the learner's own roll-in.
struct Copies {
  int gold = 0;
  int greedy = 0;
  int own = 1;

  OCD_HOST_DEVICE int size() const { return gold + greedy + own; }

  OCD_HOST_DEVICE RollIn roll_in(Index row, RollIn learners) const {
    const Index copy = row % size();
    if (copy < gold) {
      return RollIn::reference;
    }
    return copy < gold + greedy ? RollIn::greedy : learners;
  }
};

OCD_HOST_DEVICE Token gold_token(const Sequences& references, Index row, Index step) {
  return step < references.lengths[row] ? references.tokens[step][row] : kEndToken;
}

/// A row is one entry.
struct WriteScript {
  static constexpr int kTeam = kThread;

  Chooser chooser;
  RollIn roll_in;
  Expert expert;
  Copies copies;
  Sequences references;
  View<Token, 2> script;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team /*team*/, Index entry) const {
    const Index step = entry / script.shape[1];
    const Index row = entry % script.shape[1];
    script[step][row] = cue(step, row);
  }

  OCD_HOST_DEVICE Token cue(Index step, Index row) const {
    const RollIn own = copies.roll_in(row, roll_in);
    if (own == RollIn::reference) {
      return gold_token(references, row, step);
    }
    if (expert != Expert::gold) {
      return own == RollIn::sample ? kSample : kGreedy;
    }
    if (step >= references.lengths[row] ||
        is_experts_turn(chooser.random(row, Purpose::expert)(step), chooser.noise)) {
      return gold_token(references, row, step);
    }
    return own == RollIn::sample ? kSampleButNotEnd : kGreedyButNotEnd;
  }
};

/// A uniform sample of each example's past trajectories, kept by reservoir sampling. An example's
/// part of `values` is how many it has had, then `slots` trajectories as long as its cap.
struct Aggregate {
  View<Token, 1> values;
  const Index* offsets = nullptr;  ///< [examples + 1]
  int slots = 0;
  float replay = 0;  ///< The chance that an example with a past replays it.

  /// What one example does in one update.
  struct Turn {
    Token* seen;
    Token* slot;  ///< To replay or to overwrite, or null if a fresh trajectory is not kept.
    Index length;
    bool replays;
  };

  OCD_HOST_DEVICE Turn turn(const Noise& noise, Index row) const {
    const Index example = noise.examples[row];
    Token* const seen = values.data + offsets[example];
    const Index length = (offsets[example + 1] - offsets[example] - 1) / slots;
    const RandomBits bits = noise.of(row, Purpose::replay)(0);
    const bool replays = *seen > 0 && to_uniform(bits.words[0]) < replay;
    const int kept = *seen < slots ? *seen : to_below(bits.words[1], *seen + 1);
    const int slot = replays ? to_below(bits.words[1], min(*seen, slots)) : kept;
    return {seen, slot < slots ? seen + 1 + slot * length : nullptr, length, replays};
  }
};

/// Before the roll-in, an example that replays has its script replaced.
struct RecallTrajectories {
  static constexpr int kTeam = kWarp;

  Aggregate aggregate;
  Noise noise;
  View<Token, 2> script;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Aggregate::Turn turn = aggregate.turn(noise, row);
    if (turn.replays) {
      team.for_each(turn.length, [&](int step) { script[step][row] = turn.slot[step]; });
    }
  }
};

/// After it, each of the others adds its trajectory.
struct StoreTrajectories {
  static constexpr int kTeam = kWarp;

  Aggregate aggregate;
  Noise noise;
  Trajectory trajectory;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Aggregate::Turn turn = aggregate.turn(noise, row);
    if (turn.replays) {
      return;
    }
    if (turn.slot != nullptr) {
      team.for_each(turn.length,
                    [&](int step) { turn.slot[step] = trajectory.actions[step + 1][row]; });
    }
    team.sync();  // Every member has read the count.
    team.once([&] { ++*turn.seen; });
  }
};

}  // namespace ocd::ops
