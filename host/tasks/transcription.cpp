#include "host/tasks/transcription.hpp"

#include "ops/model/completion_target.hpp"

namespace ocd {
namespace {

Completions slice(const Completions& sets, int axis, ops::Range range) {
  return {.tokens = ops::slice(sets.tokens, axis, range),
          .counts = ops::slice(sets.counts, axis, range),
          .end_regrets = ops::slice(sets.end_regrets, axis, range)};
}

TargetSets as_targets(const Completions& sets) {
  return {sets.tokens, sets.counts, sets.end_regrets};
}

}  // namespace

Transcription::Transcription(ops::Arena& arena, Device& device, const Sequences& references,
                             View<const std::uint8_t, 1> starts_word, Index capacity,
                             bool general_only)
    : device_(device),
      options_{static_cast<Token>(starts_word.size()), ops::kEndToken,
               general_only ? OracleStrategy::general : OracleStrategy::automatic},
      references_(references),
      starts_word_(starts_word) {
  const auto [length, batch] = references.tokens.shape;
  sets_.tokens = arena.take<Token>({capacity, batch, std::min(starts_word.size(), length + 1)});
  sets_.counts = arena.take<std::int32_t>({capacity, batch});
  sets_.end_regrets = arena.take<std::int32_t>({capacity, batch});
  state_ = arena.take<std::int32_t>({batch, Device::oracle_state_width(length)});
  workspace_ = arena.take_bytes(Device::oracle_workspace_bytes({batch, length, capacity}));
  table_rows_ = arena.take<ops::EditWord>({batch, ops::ceil_div(length, ops::kWordCells)});
  words_before_ = arena.take<std::int32_t>({batch, length + 1});
  written_ = arena.take<std::int32_t>({batch});
  distances_ = arena.take<std::int32_t>({batch});
}

TargetSets Transcription::expert(const ops::Trajectory& trajectory, const ops::DecoderStep& at) {
  const Sequences references{ops::slice(references_.tokens, 1, at.rows),
                             ops::slice(references_.lengths, 0, at.rows)};
  const OracleState state = ops::slice(state_, 0, at.rows);
  const Completions row = slice(sets_, 0, {0, 1});
  if (at.number == 0) {
    device_.oracle_begin(options_, references, state, slice(row, 1, at.rows));
  } else {
    device_.oracle_advance(options_, references,
                           ops::slice(trajectory.actions[at.number], 0, at.rows), state,
                           slice(row, 1, at.rows));
  }
  return as_targets(row);
}

TargetSets Transcription::optimal_sets(const ops::Trajectory& trajectory, Index steps) {
  const Completions sets = slice(sets_, 0, {0, steps});
  device_.optimal_completions(options_, references_, trajectory.hypotheses(), {sets}, workspace_);
  return as_targets(sets);
}

void Transcription::one_completion(const ops::Trajectory& trajectory, bool same_words,
                                   const ops::SingleTargets& out) {
  device_.for_each_row(distances_.size(),
                       ops::CompletionTargets{references_, trajectory,
                                              same_words ? starts_word_ : decltype(starts_word_){},
                                              table_rows_, words_before_, out});
}

View<const std::int32_t, 1> Transcription::errors(const ops::Trajectory& trajectory) {
  device_.for_each_row(written_.size(), ops::CountWritten{trajectory, written_});
  device_.optimal_completions(options_, references_, {trajectory.taken().tokens, written_},
                              {.distances = distances_}, workspace_);
  return distances_;
}

}  // namespace ocd
