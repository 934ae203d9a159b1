#include "host/learners/roll_in.hpp"

namespace ocd {
namespace {

bool take_fused_steps(Policy& policy, const ops::Chooser& chooser, const Task* oracle,
                      ops::Expert expert) {
  if (oracle == nullptr) {
    return policy.take_all_steps(chooser, {});
  }
  const std::optional<Sequences> references = oracle->edit_references();
  return references && policy.take_all_steps(chooser, {*references, expert});
}

}  // namespace

ops::Trajectory take_trajectory(ops::Arena& arena, Index capacity, Index batch) {
  return {arena.take<Token>({capacity + 1, batch}), arena.take<std::int32_t>({batch}),
          arena.take<std::int32_t>({batch})};
}

Index roll_in(Device& device, Policy& policy, const ops::Chooser& chooser,
              View<const std::int32_t, 1> caps, Task* oracle, ops::Expert expert) {
  const ops::Trajectory& trajectory = chooser.trajectory;
  const Index batch = caps.shape[0];
  static_assert(ops::kEndToken == 0);
  device.clear(ops::bytes_of(trajectory.actions));
  device.for_each_row(batch, ops::StartTrajectory{trajectory, caps});
  policy.start();
  if (take_fused_steps(policy, chooser, oracle, expert)) {
    return trajectory.capacity();
  }

  device.split(1, batch, [&](ops::Range /*group*/, ops::Range rows) {
    const View<const std::int32_t, 1> steps = ops::slice(trajectory.steps, 0, rows);
    for (ops::DecoderStep at{trajectory.steps, 0, rows};
         at.number < device.longest(steps, trajectory.capacity()); ++at.number) {
      const View<const Real, 2> scores = policy.step(trajectory, at);
      const TargetSets optimal = oracle != nullptr ? oracle->expert(trajectory, at) : TargetSets{};
      device.for_each_row(rows.count, ops::ChooseActions{chooser, at, scores, optimal, expert});
    }
  });
  return device.longest(trajectory.steps, trajectory.capacity());
}

}  // namespace ocd
