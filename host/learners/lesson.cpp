#include "host/learners/lesson.hpp"

namespace ocd {
namespace {

LossOptions loss_of(const Learner& learner, bool general_only) {
  // Policy gradient needs the plain log-probability of what was done.
  const bool softens = learner.target != Target::reward;
  return {.temperature = softens ? learner.temperature : 0,
          .smoothing = softens ? learner.smoothing : 0,
          .end_token = ops::kEndToken,
          .strategy = general_only ? LossStrategy::general : LossStrategy::automatic};
}

}  // namespace

Lesson::Lesson(ops::Arena& arena, Device& device, const Learner& learner, const LessonRows& rows,
               bool general_only)
    : device_(device),
      learner_(learner),
      rows_(rows),
      loss_(loss_of(learner, general_only)),
      trajectory_(take_trajectory(arena, rows.capacity, rows.caps.size())),
      script_(arena.take<Token>({rows.capacity, rows.caps.size()})),
      single_{arena.take<Token>({rows.capacity, rows.caps.size(), 1}),
              arena.take<std::int32_t>(script_.shape)},
      losses_(arena.take<float>(script_.shape)),
      normaliser_(arena.take<float>({1})) {}

Index Lesson::roll_in(Policy& policy, Task& task) {
  const auto& [noise, caps, capacity, aggregate] = rows_;
  const ops::Copies copies = learner_.copies();
  const ops::Chooser chooser{trajectory_, script_, noise, copies.size()};
  device_.for_each_row(script_.size(), ops::WriteScript{chooser, learner_.roll_in, learner_.expert,
                                                        copies, task.references(), script_});
  if (aggregate.slots > 0) {
    device_.for_each_row(caps.size(), ops::RecallTrajectories{aggregate, noise, script_});
  }
  const Index steps = ocd::roll_in(device_, policy, chooser, caps,
                                   learner_.asks_oracle() ? &task : nullptr, learner_.expert);
  if (aggregate.slots > 0) {
    device_.for_each_row(caps.size(), ops::StoreTrajectories{aggregate, noise, trajectory_});
  }
  return steps;
}

TargetSets Lesson::targets(Task& task, View<const Real, 3> scores) {
  const Index steps = scores.shape[0];
  const ops::SingleTargets out{single_.tokens.slice(0, 0, steps),
                               single_.counts.slice(0, 0, steps)};
  const auto by_position = [&](const Sequences& sequences) {
    device_.for_each_row(out.counts.size(),
                         ops::PositionalTargets{sequences, trajectory_.steps, out});
  };
  switch (learner_.target) {
    case Target::optimal:
      return task.optimal_sets(trajectory_, steps);
    case Target::gold:
      by_position(task.references());
      break;
    case Target::reward:
      by_position(trajectory_.taken());
      break;
    case Target::likeliest:
      device_.for_each_row(
          out.counts.size(),
          ops::LikeliestTargets{task.optimal_sets(trajectory_, steps), scores, out});
      break;
    case Target::shortest:
    case Target::same_words:
      task.one_completion(trajectory_, learner_.target == Target::same_words, out);
      break;
  }
  return out.sets();
}

void Lesson::learn(Policy& policy, Task& task, float* gradient, ops::Tally* tally) {
  const Index steps = roll_in(policy, task);
  const View<Real, 3> scores = policy.scores().slice(0, 0, steps);
  const View<float, 2> losses = losses_.slice(0, 0, steps);
  const View<const std::int32_t, 1> reference_lengths = task.references().lengths;
  const TargetSets sets = targets(task, scores);
  device_.softmax_kl(loss_, scores, sets, {losses, scores});
  if (learner_.target == Target::reward) {
    device_.for_each_row(
        losses.size(),
        ops::WeighByAdvantage{learner_.copies(), learner_.gold_weight, task.errors(trajectory_),
                              reference_lengths, losses, scores});
  }
  device_.for_each_row(1, ops::TallyBatch{losses, sets.counts, reference_lengths, trajectory_,
                                          tally, normaliser_.data});
  policy.backward(trajectory_, steps, gradient);
}

}  // namespace ocd
