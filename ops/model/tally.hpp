// Running totals of training, kept on the device until the log wants them.
#pragma once

#include "ops/model/trajectory.hpp"

namespace ocd::ops {

struct Tally {
  double loss = 0;
  double steps = 0;            ///< That were trained.
  double reference_steps = 0;  ///< The references' tokens, with their end tokens.
  double targets = 0;          ///< The sizes of the steps' target sets.
  double sequences = 0;
  double capped = 0;  ///< Sequences that were cut off before their end token.
  double updates = 0;
  double gradient_norms = 0;
  double ctc_loss = 0;
  double ctc_impossible = 0;  ///< Sequences with too few frames for their reference.
};

/// Adds a batch to the tally, and gives the optimiser its normaliser. One row does it all.
struct TallyBatch {
  static constexpr int kTeam = 256;

  View<const float, 2> losses;         ///< [S, B], dense.
  View<const std::int32_t, 2> counts;  ///< [S, B], dense.
  View<const std::int32_t, 1> reference_lengths;
  Trajectory trajectory;
  Tally* tally;
  float* normaliser;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index /*row*/) const {
    const Index batch = losses.shape[1];
    const auto total = [&](Index count, const auto& term) {
      return team.sum(count, [&](int i) { return static_cast<float>(term(i)); });
    };
    const float loss = total(losses.size(), [&](int i) { return losses.data[i]; });
    const float targets = total(counts.size(), [&](int i) { return counts.data[i]; });
    const float steps = total(batch, [&](int row) { return trajectory.steps[row]; });
    const float references = total(batch, [&](int row) { return reference_lengths[row] + 1; });
    const float capped = total(batch, [&](int row) {
      return trajectory.actions[trajectory.steps[row]][row] != kEndToken;
    });
    team.once([&] {
      tally->loss += loss;
      tally->steps += steps;
      tally->reference_steps += references;
      tally->targets += targets;
      tally->sequences += static_cast<double>(batch);
      tally->capped += capped;
      *normaliser = steps;
    });
  }
};

}  // namespace ocd::ops
