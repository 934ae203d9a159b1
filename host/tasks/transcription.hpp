#pragma once

#include "host/device/device.hpp"
#include "host/tasks/task.hpp"
#include "ops/edit_row.hpp"

namespace ocd {

/// Writing a reference out token by token, judged by edit distance.
class Transcription final : public Task {
 public:
  /// Only takes its memory, for up to `capacity` steps. `starts_word` has a flag for each token.
  Transcription(ops::Arena& arena, Device& device, const Sequences& references,
                View<const std::uint8_t, 1> starts_word, Index capacity, bool general_only);

  Sequences references() const override { return references_; }
  TargetSets expert(const ops::Trajectory& trajectory, const ops::DecoderStep& at) override;
  std::optional<Sequences> edit_references() const override { return references_; }
  TargetSets optimal_sets(const ops::Trajectory& trajectory, Index steps) override;
  void one_completion(const ops::Trajectory& trajectory, bool same_words,
                      const ops::SingleTargets& out) override;
  View<const std::int32_t, 1> errors(const ops::Trajectory& trajectory) override;

 private:
  Device& device_;
  OracleOptions options_;
  Sequences references_;
  Completions sets_;  ///< The expert borrows row 0.
  OracleState state_;
  Bytes workspace_;
  View<const std::uint8_t, 1> starts_word_;
  View<ops::EditWord, 2> table_rows_;
  View<std::int32_t, 2> words_before_;
  View<std::int32_t, 1> written_;
  View<std::int32_t, 1> distances_;
};

}  // namespace ocd
