// Edit distance, and the optimal completions of every prefix of a hypothesis.
//
// For a reference r of n tokens, let d(i, j) be the edit distance between the first i tokens of the
// hypothesis and the first j of r. No completion of prefix i ends nearer to r than the row minimum
// m(i) = min over j of d(i, j). The next tokens that keep m(i) within reach are the r[j] (counting
// from 0, with the end token as r[n]) for which d(i, j) = m(i).
//
// Below, B is batch, N and M the padded lengths of references and hypotheses, and R the number of
// prefixes. Views are time-major and take any strides, so `transposed()` serves batch-major data.
// Results are exact.
#pragma once

#include <ocd/context.hpp>
#include <ocd/view.hpp>

#include <cstddef>
#include <cstdint>

namespace ocd {

using Token = std::int32_t;

enum class OracleStrategy : std::uint8_t {
  automatic,  ///< `wavefront`.
  general,    ///< A thread walks each pair's table row by row.
  wavefront,  ///< Up to a warp sweeps each pair's table along its anti-diagonals.
};

struct OracleOptions {
  Token vocabulary = 0;  ///< Every token, the end token too, lies in 0..vocabulary-1.
  Token end_token = 0;
  OracleStrategy strategy = OracleStrategy::automatic;
};

/// Token sequences with no start or end token. Padding may hold anything.
struct Sequences {
  View<const Token, 2> tokens;          ///< [padded length, B]
  View<const std::int32_t, 1> lengths;  ///< [B], clamped to 0..padded length.
};

/// Row i describes the prefix of i tokens. A row past its hypothesis's length is all zeros, so its
/// count is 0 and the loss skips it. Each view is optional, but `tokens` and `counts` go together.
struct Completions {
  /// [R, B, K] with K >= min(vocabulary, N + 1): the distinct optimal next tokens, in the order of
  /// the reference. Entries past a row's count are unspecified.
  View<Token, 3> tokens;
  View<std::int32_t, 2> counts;       ///< [R, B]
  View<std::int32_t, 2> minima;       ///< [R, B]: m(i).
  View<std::int32_t, 2> end_regrets;  ///< [R, B]: d(i, n) - m(i), the price of ending here.
};

struct OracleOutputs {
  Completions completions;          ///< For R <= M + 1 prefixes. Leave it out for distances alone.
  View<std::int32_t, 1> distances;  ///< [B], optional: from each whole hypothesis to its reference.
};

struct OracleShape {
  Index batch = 0;
  Index reference_length = 0;  ///< N
  Index prefixes = 0;          ///< R, or 0 for distances alone.
};

/// Grows with B * N * min(R, 1024). It also does for any smaller shape.
std::size_t oracle_workspace_bytes(const OracleShape& shape);

void optimal_completions(const Context& context, const OracleOptions& options,
                         const Sequences& references, const Sequences& hypotheses,
                         const OracleOutputs& outputs, Bytes workspace);

/// The oracle inside a decoding loop keeps one table row for each sequence, in a [B, width] array
/// with a dense last axis. Copying a line of that array copies that sequence's state.
using OracleState = View<std::int32_t, 2>;

Index oracle_state_width(Index reference_length);

/// Sets the state to the empty prefix, and writes that prefix's completions (R = 1).
void oracle_begin(const Context& context, const OracleOptions& options, const Sequences& references,
                  const OracleState& state, const Completions& completions);

/// Appends `tokens` ([B]) to the prefixes, and writes their completions (R = 1). The end token or a
/// negative one finishes a sequence: from then on its row is all zeros.
void oracle_advance(const Context& context, const OracleOptions& options,
                    const Sequences& references, View<const Token, 1> tokens,
                    const OracleState& state, const Completions& completions);

/// Expands all four views of `completions` into `costs` ([R, B, vocabulary]): the least edit
/// distance within reach after each next token, which is -Q in the paper. That is m(i) on the
/// optimal set, d(i, n) for the end token, and m(i) + 1 elsewhere. Rows with count 0 are set to
/// zero.
void completion_costs(const Context& context, const OracleOptions& options,
                      const Completions& completions, View<float, 3> costs);

}  // namespace ocd
