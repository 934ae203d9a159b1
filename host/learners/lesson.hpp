// One batch's way from a roll-in to a gradient.
#pragma once

#include "host/learners/learner.hpp"
#include "host/learners/roll_in.hpp"
#include "ops/model/tally.hpp"

namespace ocd {

/// A batch as a learner sees it: each example has a row for each of the learner's copies.
struct LessonRows {
  ops::Noise noise;
  View<const std::int32_t, 1> caps;
  Index capacity = 0;  ///< The largest cap, or more.
  ops::Aggregate aggregate;
};

class Lesson {
 public:
  /// Only takes its memory.
  Lesson(ops::Arena& arena, Device& device, const Learner& learner, const LessonRows& rows,
         bool general_only);

  /// Fills the trajectory, and returns a bound on its steps.
  Index roll_in(Policy& policy, Task& task);

  /// Rolls in, overwrites `gradient` with that of the summed loss, and adds the batch to `tally`.
  void learn(Policy& policy, Task& task, float* gradient, ops::Tally* tally);

  /// On the device: what the gradient is to be divided by, which is the steps trained.
  const float* normaliser() const { return normaliser_.data; }
  const ops::Trajectory& trajectory() const { return trajectory_; }

 private:
  TargetSets targets(Task& task, View<const Real, 3> scores);

  Device& device_;
  const Learner& learner_;
  LessonRows rows_;
  LossOptions loss_;
  ops::Trajectory trajectory_;
  View<Token, 2> script_;
  ops::SingleTargets single_;
  View<float, 2> losses_;
  View<float, 1> normaliser_;
};

}  // namespace ocd
