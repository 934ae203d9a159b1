// Optimal Completion Target: each step learns the first token of just one best completion.
#pragma once

#include "ops/edit_row.hpp"
#include "ops/model/targets.hpp"

namespace ocd::ops {

/// A row is one sequence, whose edit-distance table it walks down. Of the completions that tie in
/// distance, it keeps those that leave the number of words nearest the reference's, and of those
/// the shortest.
struct CompletionTargets {
  static constexpr int kTeam = kWarp;

  Sequences references;
  Trajectory trajectory;
  View<const std::uint8_t, 1> starts_word;  ///< [V]. Without it, words are not counted.
  View<EditWord, 2> rows;                   ///< [B, words of a table row], scratch.
  View<std::int32_t, 2> words_before;       ///< [B, N + 1], scratch.
  SingleTargets out;

  OCD_HOST_DEVICE int words_in(Token token) const { return starts_word ? starts_word[token] : 0; }

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Reference reference(references, row);
    const int steps = trajectory.steps[row];
    team.for_each(out.counts.shape[0], [&](int step) { out.set(step, row, kEndToken, false); });
    team.for_each(reference.words(), [&](int word) { rows[row][word] = EditWord::first(); });
    team.once([&] {
      words_before[row][0] = 0;
      for (int j = 0; j < reference.length; ++j) {
        words_before[row][j + 1] = words_before[row][j] + words_in(reference.tokens[j]);
      }
    });
    for (int step = 0, words = 0; step < steps; ++step) {
      team.sync();
      const int column = choose(team, {reference, rows[row], step}, words_before[row].data, words);
      const Token action = trajectory.actions[step + 1][row];
      words += words_in(action);
      team.sync();
      team.once([&] {
        out.set(step, row, gold_token(references, row, column), true);
        reference.advance_row(rows[row], action);
      });
    }
  }

  /// The column at which the chosen completion starts, for a prefix of `words` words.
  template <class Team>
  static OCD_HOST_DEVICE int choose(Team team, const EditRow& table, const std::int32_t* before,
                                    int words) {
    const int last = table.reference.length;
    const auto closeness = [&](int column) { return static_cast<float>(-table.distance(column)); };
    const float closest = team.max(last + 1, closeness);
    return last - team.argmax(last + 1, [&](int rest) {
      const auto surplus = static_cast<float>(words - before[last - rest]);
      return closeness(last - rest) == closest ? -fabsf(surplus) : -kInfinity;
    });
  }
};

}  // namespace ocd::ops
