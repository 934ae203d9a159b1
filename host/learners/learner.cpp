#include "host/learners/learner.hpp"

#include <algorithm>
#include <cmath>

namespace ocd {

const LearnerPreset& preset_named(std::string_view name) {
  return *std::ranges::find(kLearnerPresets, name, &LearnerPreset::name);
}

bool Learner::asks_oracle() const {
  return (beta.start > 0 || beta.floor > 0) && roll_in != RollIn::reference &&
         expert != Expert::gold;
}

float Learner::beta_at(Index update) const {
  const auto done = static_cast<double>(update - 1);
  double left = std::pow(beta.factor, done);
  if (beta.decay == Decay::linear) {
    left = std::max(1 - done / beta_steps, 0.0);
  } else if (beta.decay == Decay::sigmoid) {
    left = beta_k / (beta_k + std::exp(done / beta_k));
  }
  return static_cast<float>(beta.floor + (beta.start - beta.floor) * left);
}

Index Learner::cap(Index reference_length) const {
  const Index gold_steps = reference_length + 1;
  return roll_in == RollIn::reference || expert == Expert::gold
             ? gold_steps
             : static_cast<Index>(cap_ratio * static_cast<float>(gold_steps)) + cap_extra;
}

ops::Copies Learner::copies() const {
  if (target != Target::reward) {
    return {};
  }
  return {gold_weight > 0 ? 1 : 0, baseline == Baseline::self_critical ? 1 : 0, samples};
}

}  // namespace ocd
