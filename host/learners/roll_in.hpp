// The one decoding loop. Training and transcribing differ only in who picks the actions.
#pragma once

#include "host/device/device.hpp"
#include "host/models/policy.hpp"
#include "host/tasks/task.hpp"
#include "ops/model/roll_in.hpp"

namespace ocd {

ops::Trajectory take_trajectory(ops::Arena& arena, Index capacity, Index batch);

/// Fills `chooser.trajectory`. A row stops at its end token, or after `caps` steps, which is at
/// least 1 and at most the capacity. With an `oracle`, each step is the expert's with the update's
/// chance beta. Returns a bound on the steps taken.
Index roll_in(Device& device, Policy& policy, const ops::Chooser& chooser,
              View<const std::int32_t, 1> caps, Task* oracle = nullptr,
              ops::Expert expert = ops::Expert::any);

}  // namespace ocd
