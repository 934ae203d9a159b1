// A learner is a roll-in, a target for each step, and a loss. A named learner is a preset of them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "ops/model/script.hpp"

namespace ocd {

using ops::Expert;
using ops::RollIn;

enum class Target : std::uint8_t {
  gold,        ///< The reference's token at that position.
  optimal,     ///< Every action that begins a best completion of the prefix.
  likeliest,   ///< The one of those that the model scores highest.
  shortest,    ///< The one that begins the shortest.
  same_words,  ///< The one whose completion leaves the number of words nearest the reference's.
  reward,      ///< The action taken, weighted by how much better its sequence did than a baseline.
};

enum class Decay : std::uint8_t { exponential, linear, sigmoid };

enum class Baseline : std::uint8_t { leave_one_out, self_critical };

/// Beta, the chance that the expert takes a step of the roll-in, falls from `start` to `floor`.
struct Mixture {
  float start = 0;
  float floor = 0;
  Decay decay = Decay::exponential;
  double factor = 1;  ///< Of the exponential decay.
};

struct LearnerPreset {
  std::string_view name;
  RollIn roll_in;
  Expert expert;
  Target target;
  Mixture beta;
};

inline constexpr std::array kLearnerPresets{
    LearnerPreset{"ocd", RollIn::sample, Expert::any, Target::optimal},
    LearnerPreset{"mle", RollIn::reference, Expert::any, Target::gold},
    LearnerPreset{"scheduled-sampling",
                  RollIn::sample,
                  Expert::gold,
                  Target::gold,
                  {1, 0.45F, Decay::linear, 0.999}},
    LearnerPreset{"dagger",
                  RollIn::sample,
                  Expert::likeliest,
                  Target::likeliest,
                  {1, 0, Decay::linear, 0.999}},
    LearnerPreset{"oct", RollIn::sample, Expert::any, Target::same_words},
    LearnerPreset{"policy-gradient", RollIn::sample, Expert::any, Target::reward},
};

/// The name must be a preset's.
const LearnerPreset& preset_named(std::string_view name);

struct Learner {
  RollIn roll_in = RollIn::sample;
  Expert expert = Expert::any;
  Target target = Target::optimal;
  Mixture beta;
  int beta_steps = 2000;  ///< Of the linear decay.
  double beta_k = 200;    ///< Of the inverse sigmoid, k / (k + exp(i / k)).
  float smoothing = 0;
  float temperature = 0;
  /// A model's roll-in stops after cap_ratio * (reference length + 1) + cap_extra steps.
  float cap_ratio = 2;
  int cap_extra = 10;
  int aggregate = 0;    ///< Past trajectories that each example keeps.
  float replay = 0.5F;  ///< The chance of training on one of them, and not on a fresh one.
  // For the reward target.
  int samples = 4;
  Baseline baseline = Baseline::leave_one_out;
  float gold_weight = 0.1F;  ///< Of the reference's own likelihood, without which it cannot start.

  /// Whether the oracle must run inside the roll-in's loop.
  bool asks_oracle() const;
  float beta_at(Index update) const;
  Index cap(Index reference_length) const;
  ops::Copies copies() const;
};

}  // namespace ocd
