// The memory behind aggregated DAgger: some past trajectories of every training example.
#pragma once

#include <span>
#include <vector>

#include "host/device/device.hpp"
#include "host/learners/learner.hpp"

namespace ocd {

class TrajectoryStore {
 public:
  /// `caps` has each example's most steps. A learner that does not aggregate takes no memory.
  TrajectoryStore(Device& device, const Learner& learner, std::span<const Index> caps);

  const ops::Aggregate& aggregate() const { return aggregate_; }

  /// As floats, which a checkpoint holds, and which are exact for any token.
  std::vector<float> download() const;

  /// Throws InputError unless `values` could have come from `download`.
  void assign(std::span<const float> values, Token vocabulary);

 private:
  Device& device_;
  std::vector<Index> offsets_{0};
  Buffer device_offsets_;
  Buffer values_;
  ops::Aggregate aggregate_;
};

}  // namespace ocd
