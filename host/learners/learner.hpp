// A learner is a roll-in, a target for each step, and a loss. A named learner is a preset of them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "host/learners/roll_in.hpp"
#include "ops/model/tally.hpp"

namespace ocd {

using ops::RollIn;

enum class Target : std::uint8_t {
  gold,     ///< The reference's token at that position.
  optimal,  ///< Every action that begins a best completion of the prefix.
};

struct LearnerPreset {
  std::string_view name;
  RollIn roll_in;
  Target target;
};

inline constexpr std::array kLearnerPresets{
    LearnerPreset{"ocd", RollIn::sample, Target::optimal},
    LearnerPreset{"mle", RollIn::reference, Target::gold},
};

struct Learner {
  RollIn roll_in = RollIn::sample;
  /// DAgger's mixture: at update i, the expert takes each step with chance
  /// beta * beta_decay^(i - 1).
  float beta = 0;
  double beta_decay = 1;
  Target target = Target::optimal;
  float smoothing = 0;
  float temperature = 0;
  /// A model's roll-in stops after cap_ratio * (reference length + 1) + cap_extra steps.
  float cap_ratio = 2;
  int cap_extra = 10;

  bool mixes() const { return beta > 0 && roll_in != RollIn::reference; }
  float beta_at(Index update) const;
  Index cap(Index reference_length) const;
};

/// One batch's way from a roll-in to a gradient.
class Lesson {
 public:
  /// Only takes its memory.
  Lesson(ops::Arena& arena, Device& device, const Learner& learner, Index capacity, Index batch,
         bool general_only);

  /// Overwrites `gradient` with that of the summed loss, and adds the batch to `tally`.
  void learn(Policy& policy, Task& task, const ops::Noise& noise, View<const std::int32_t, 1> caps,
             float* gradient, ops::Tally* tally);

  /// On the device: what the gradient is to be divided by, which is the steps trained.
  const float* normaliser() const { return normaliser_.data; }
  const ops::Trajectory& trajectory() const { return trajectory_; }

 private:
  TargetSets gold_targets(const Task& task, Index steps);

  Device& device_;
  const Learner& learner_;
  LossOptions loss_;
  ops::Trajectory trajectory_;
  View<Token, 3> gold_tokens_;
  View<std::int32_t, 2> gold_counts_;
  View<float, 2> losses_;
  View<float, 1> normaliser_;
};

}  // namespace ocd
