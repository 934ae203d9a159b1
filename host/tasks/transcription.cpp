#include "host/tasks/transcription.hpp"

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
                             Token vocabulary, Index capacity, bool general_only)
    : device_(device),
      options_{vocabulary, ops::kEndToken,
               general_only ? OracleStrategy::general : OracleStrategy::automatic},
      references_(references) {
  const auto [length, batch] = references.tokens.shape;
  sets_.tokens = arena.take<Token>({capacity, batch, std::min<Index>(vocabulary, length + 1)});
  sets_.counts = arena.take<std::int32_t>({capacity, batch});
  sets_.end_regrets = arena.take<std::int32_t>({capacity, batch});
  state_ = arena.take<std::int32_t>({batch, Device::oracle_state_width(length)});
  workspace_ = arena.take_bytes(Device::oracle_workspace_bytes({batch, length, capacity}));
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

}  // namespace ocd
