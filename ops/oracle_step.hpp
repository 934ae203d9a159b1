// The edit-distance oracle one token at a time, for a decoding loop.
#pragma once

#include "ops/oracle.hpp"

namespace ocd::ops {

/// A line of the oracle's state: the prefix's length, its row, and the reference's links.
class OracleLine {
 public:
  static constexpr int kFinished = -1;

  static OCD_HOST_DEVICE Index links_offset(Index reference_length) {
    return 1 + 2 * ceil_div(reference_length, kWordCells);
  }

  OCD_HOST_DEVICE OracleLine(const Sequences& references, const OracleState& state, Index sequence)
      : reference_(references, sequence),
        line_(state[sequence].data),
        links_(line_ + links_offset(references.tokens.shape[0])) {}

  OCD_HOST_DEVICE void begin() const {
    line_[0] = 0;
    for (int word = 0; word < reference_.words(); ++word) {
      words()[word] = EditWord::first();
    }
  }

  OCD_HOST_DEVICE void append(Token token, Token end_token) const {
    if (finished() || token < 0 || token == end_token) {
      line_[0] = kFinished;
    } else {
      ++line_[0];
      reference_.advance_row(words(), token);
    }
  }

  OCD_HOST_DEVICE bool finished() const { return line_[0] == kFinished; }
  OCD_HOST_DEVICE EditRow row() const { return {reference_, words(), line_[0]}; }
  OCD_HOST_DEVICE const std::int32_t* links() const { return links_; }

 private:
  OCD_HOST_DEVICE View<EditWord, 1> words() const {
    return {reinterpret_cast<EditWord*>(line_ + 1), {reference_.words()}};
  }

  Reference reference_;
  std::int32_t* line_;
  const std::int32_t* links_;
};

inline Index oracle_state_width(Index reference_length) {
  return OracleLine::links_offset(reference_length) + reference_length;
}

struct StepOracle {
  static constexpr int kTeam = kThread;

  OracleOptions options;
  Sequences references;
  View<const Token, 1> tokens;  ///< Absent at the start.
  OracleState state;
  Completions out;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team /*team*/, Index sequence) const {
    const OracleLine line(references, state, sequence);
    if (tokens) {
      line.append(tokens[sequence], options.end_token);
    } else {
      line.begin();
    }
    write_completions(options, line.row(), !line.finished(), line.links(), out, 0, sequence);
  }

  /// Returns the batch size.
  Index check() const {
    const Index batch = references.tokens.shape[1];
    check_options(options);
    check_sequences("references", references, batch);
    require_shape("state", state, {batch, oracle_state_width(references.tokens.shape[0])});
    require_dense_rows("state", state);
    const Index rows = check_completions(out, options, references);
    require(rows <= 1, "completions: expected 1 row, found ", rows);
    return batch;
  }
};

template <class Backend>
void oracle_begin(Backend& backend, const OracleOptions& options, const Sequences& references,
                  const OracleState& state, const Completions& completions) {
  const StepOracle step{options, references, {}, state, completions};
  const Index batch = step.check();
  const Index length = references.tokens.shape[0];
  link_repeats(backend, options, references,
               state.slice(1, OracleLine::links_offset(length), length));
  backend.for_each_row(batch, step);
}

template <class Backend>
void oracle_advance(Backend& backend, const OracleOptions& options, const Sequences& references,
                    const View<const Token, 1>& tokens, const OracleState& state,
                    const Completions& completions) {
  const StepOracle step{options, references, tokens, state, completions};
  const Index batch = step.check();
  require_shape("tokens", tokens, {batch});
  backend.for_each_row(batch, step);
}

}  // namespace ocd::ops
