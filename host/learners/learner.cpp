#include "host/learners/learner.hpp"

#include <cmath>

namespace ocd {

float Learner::beta_at(Index update) const {
  return static_cast<float>(beta * std::pow(beta_decay, update - 1));
}

Index Learner::cap(Index reference_length) const {
  const Index gold_steps = reference_length + 1;
  return roll_in == RollIn::reference
             ? gold_steps
             : static_cast<Index>(cap_ratio * static_cast<float>(gold_steps)) + cap_extra;
}

Lesson::Lesson(ops::Arena& arena, Device& device, const Learner& learner, Index capacity,
               Index batch, bool general_only)
    : device_(device),
      learner_(learner),
      loss_{.temperature = learner.temperature,
            .smoothing = learner.smoothing,
            .end_token = ops::kEndToken,
            .strategy = general_only ? LossStrategy::general : LossStrategy::automatic},
      trajectory_(take_trajectory(arena, capacity, batch)),
      gold_tokens_(arena.take<Token>({capacity, batch, 1})),
      gold_counts_(arena.take<std::int32_t>({capacity, batch})),
      losses_(arena.take<float>({capacity, batch})),
      normaliser_(arena.take<float>({1})) {}

TargetSets Lesson::gold_targets(const Task& task, Index steps) {
  const ops::GoldTargets gold{task.references(), trajectory_.steps, gold_tokens_.slice(0, 0, steps),
                              gold_counts_.slice(0, 0, steps)};
  device_.for_each_row(gold.counts.size(), gold);
  return {gold.tokens, gold.counts};
}

void Lesson::learn(Policy& policy, Task& task, const ops::Noise& noise,
                   View<const std::int32_t, 1> caps, float* gradient, ops::Tally* tally) {
  const Index steps =
      roll_in(device_, policy, {learner_.roll_in, noise, task.references(), trajectory_}, caps,
              learner_.mixes() ? &task : nullptr);
  const TargetSets targets = learner_.target == Target::gold
                                 ? gold_targets(task, steps)
                                 : task.optimal_sets(trajectory_, steps);
  const View<Real, 3> scores = policy.scores().slice(0, 0, steps);
  const View<float, 2> losses = losses_.slice(0, 0, steps);
  device_.softmax_kl(loss_, scores, targets, {losses, scores});
  device_.for_each_row(1, ops::TallyBatch{losses, targets.counts, task.references().lengths,
                                          trajectory_, tally, normaliser_.data});
  policy.backward(trajectory_, steps, gradient);
}

}  // namespace ocd
