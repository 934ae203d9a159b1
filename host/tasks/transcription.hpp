#pragma once

#include "host/device/device.hpp"
#include "host/tasks/task.hpp"

namespace ocd {

/// Writing a reference out token by token, judged by edit distance.
class Transcription final : public Task {
 public:
  /// Only takes its memory, for up to `capacity` steps.
  Transcription(ops::Arena& arena, Device& device, const Sequences& references, Token vocabulary,
                Index capacity, bool general_only);

  Sequences references() const override { return references_; }
  TargetSets expert(const ops::Trajectory& trajectory, const ops::DecoderStep& at) override;
  TargetSets optimal_sets(const ops::Trajectory& trajectory, Index steps) override;

 private:
  Device& device_;
  OracleOptions options_;
  Sequences references_;
  Completions sets_;  ///< The expert borrows row 0.
  OracleState state_;
  Bytes workspace_;
};

}  // namespace ocd
