// Runs a problem on a device. All its memory starts as NaN, and so does the frames' padding.
#pragma once

#include <vector>

#include "host/learners/beam_search.hpp"
#include "tests/models/problem.hpp"

namespace ocd::test {

struct RolledIn {
  std::vector<Tokens> actions;  ///< Each roll-in's, with the end token if it took one.
  std::vector<Rows> scores;     ///< A row for each action.
  FusedLoops fused;
};

struct Learned {
  std::vector<Tokens> actions;
  ops::Tally tally;
  float normaliser = 0;
  std::vector<Rows> score_gradients;  ///< A row for each action.
  Vector later_score_gradients;       ///< Of the steps that only an example's batch mates took.
  Tensors gradients;
  Vector gap_gradients;  ///< What lies between the tensors in the flat gradient.
  FusedLoops fused;
};

/// A pass that does not train keeps no scores.
RolledIn roll_in(Device& device, const Problem& problem, bool trains = true);
Learned learn(Device& device, const Problem& problem);

/// Scores that do not depend on the prefix: for each roll-in, a row for each step. Any step after
/// the last row repeats it.
using Script = std::vector<Rows>;

Learned learn(Device& device, const Exercise& exercise, const Script& script,
              const ops::Aggregate& aggregate = {});

/// Each example's hypotheses, within its cap.
using Lists = std::vector<std::vector<Hypothesis>>;

Lists search(Device& device, const Problem& problem, const ops::BeamOptions& options,
             const Tokens& caps);

/// The script has an entry for each example.
Lists search(Device& device, const Script& script, const ops::BeamOptions& options,
             const Tokens& caps);

/// The [B, T, width] output of the encoder alone, fed the frames as they are. They must be equally
/// many in every example, and `options.stack` must be 1.
Vector encode(Device& device, const Problem& problem);

}  // namespace ocd::test
