#pragma once

#include <ocd/loss.hpp>

#include <optional>

#include "ops/model/targets.hpp"

namespace ocd {

/// A task as the learners see it, bound to one batch: its gold actions and its dynamic oracle.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  virtual Sequences references() const = 0;

  /// The [1, B, K] optimal actions at this step, inside the loop. Steps come in order for each row,
  /// but separate rows may run on separate threads.
  virtual TargetSets expert(const ops::Trajectory& trajectory, const ops::DecoderStep& at) = 0;

  /// If `expert` is the edit-distance oracle of some sequences, those. A policy may then work it
  /// out inside a fused loop. With none, a mixed roll-in goes step by step.
  virtual std::optional<Sequences> edit_references() const { return std::nullopt; }

  /// The [steps, B, K] optimal actions at every step of a finished trajectory.
  virtual TargetSets optimal_sets(const ops::Trajectory& trajectory, Index steps) = 0;

  /// At each step, the first action of the shortest best completion. With `same_words`, only those
  /// that leave the number of words nearest the reference's compete.
  virtual void one_completion(const ops::Trajectory& trajectory, bool same_words,
                              const ops::SingleTargets& out) = 0;

  /// The [B] losses of a finished trajectory's sequences.
  virtual View<const std::int32_t, 1> errors(const ops::Trajectory& trajectory) = 0;
};

}  // namespace ocd
