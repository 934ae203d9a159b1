// The edit-distance oracle over whole hypotheses. A strategy fills the table a band of rows at a
// time, which bounds the workspace, and then a thread for each row reads off its completions.
#pragma once

#include <ocd/oracle.hpp>

#include "ops/arena.hpp"
#include "ops/checks.hpp"
#include "ops/edit_row.hpp"
#include "ops/primitives.hpp"

namespace ocd::ops {

constexpr Index kBandRows = 1024;
constexpr int kRowGroup = 4;  ///< The table has room for whole groups of this many rows.

struct OracleWorkspace {
  View<EditWord, 2> row;        ///< [B, words]: the row that the next band starts from.
  View<EditWord, 3> table;      ///< [B, words, rows of a band]
  View<std::int32_t, 2> links;  ///< [B, N]

  OracleWorkspace(Arena& arena, const OracleShape& shape) {
    const Index words = ceil_div(shape.reference_length, kWordCells);
    row = arena.take<EditWord>({shape.batch, words});
    table = arena.take<EditWord>(
        {shape.batch, words, round_up(min(shape.prefixes, kBandRows), kRowGroup)});
    links =
        arena.take<std::int32_t>({shape.batch, shape.prefixes > 0 ? shape.reference_length : 0});
  }
};

inline std::size_t oracle_workspace_bytes(const OracleShape& shape) {
  return bytes_for<OracleWorkspace>(shape);
}

/// A strategy's job. For each i in the band that a hypothesis reaches: put row i in the table, if
/// the table has room for it, then move `work.row` past token i, if there is one.
struct Band {
  OracleOptions options;
  Sequences references;
  Sequences hypotheses;
  OracleWorkspace work;
  int first;
  int rows;
  int kept_rows;  ///< How many of them go in the table.
};

struct FillBand {
  static constexpr int kTeam = kThread;

  Band band;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team /*team*/, Index pair) const {
    const Reference reference(band.references, pair);
    const Reference hypothesis(band.hypotheses, pair);
    const View<EditWord, 1> row = band.work.row[pair];
    for (int word = 0; band.first == 0 && word < reference.words(); ++word) {
      row[word] = EditWord::first();
    }
    for (int i = 0; i < band.rows && band.first + i <= hypothesis.length; ++i) {
      for (int word = 0; i < band.kept_rows && word < reference.words(); ++word) {
        band.work.table[pair][word][i] = row[word];
      }
      if (band.first + i < hypothesis.length) {
        reference.advance_row(row, hypothesis.tokens[band.first + i]);
      }
    }
  }
};

struct LinkRepeats {
  static constexpr int kTeam = kThread;

  Sequences references;
  View<std::int32_t, 2> links;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team /*team*/, Index cell) const {
    const Index pair = cell / links.shape[1];
    const int position = static_cast<int>(cell % links.shape[1]);
    const Reference reference(references, pair);
    if (position < reference.length) {
      links[pair][position] = reference.link(position);
    }
  }
};

template <class Backend>
void link_repeats(Backend& backend, const OracleOptions& options, const Sequences& references,
                  const View<std::int32_t, 2>& links) {
  if (options.vocabulary > kSmallVocabulary) {
    backend.for_each_row(links.size(), LinkRepeats{references, links});
  }
}

/// Writes entry [index, pair] of the completions: those of `row`, or zeros if it is not `reached`.
OCD_HOST_DEVICE void write_completions(const OracleOptions& options, const EditRow& row,
                                       bool reached, const std::int32_t* links,
                                       const Completions& out, Index index, Index pair) {
  RowSummary summary;
  if (reached) {
    const View<Token, 1> tokens = out.tokens ? out.tokens[index][pair] : View<Token, 1>{};
    summary = find_targets(row, TargetSet(options, links, tokens));
  }
  if (out.counts) {
    out.counts[index][pair] = summary.count;
  }
  if (out.minima) {
    out.minima[index][pair] = summary.minimum;
  }
  if (out.end_regrets) {
    out.end_regrets[index][pair] = summary.end_regret;
  }
}

/// Neighbouring threads take neighbouring rows, so their reads of the table coalesce.
struct ReadBand {
  static constexpr int kTeam = kThread;

  Band band;
  Completions out;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team /*team*/, Index cell) const {
    const Index pair = cell / band.kept_rows;
    const int i = static_cast<int>(cell % band.kept_rows);
    const EditRow row{
        {band.references, pair}, band.work.table[pair].transposed()[i], band.first + i};
    write_completions(band.options, row, row.prefix <= Reference(band.hypotheses, pair).length,
                      band.work.links[pair].data, out, row.prefix, pair);
  }
};

struct ReadDistances {
  static constexpr int kTeam = kThread;

  Band band;
  View<std::int32_t, 1> distances;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team /*team*/, Index pair) const {
    const EditRow row{
        {band.references, pair}, band.work.row[pair], Reference(band.hypotheses, pair).length};
    distances[pair] = row.distance(row.reference.length);
  }
};

inline void check_options(const OracleOptions& options) {
  require(options.end_token >= 0 && options.end_token < options.vocabulary,
          "options.end_token: expected a token below the vocabulary size ", options.vocabulary,
          ", found ", options.end_token);
}

inline void check_sequences(const std::string& name, const Sequences& sequences, Index batch) {
  const Index length = sequences.tokens.shape[0];
  require_shape((name + ".tokens").c_str(), sequences.tokens, {length, batch});
  require_shape((name + ".lengths").c_str(), sequences.lengths, {batch});
  require(length <= INT32_MAX / 2, name, ".tokens: expected under 2^30 positions, found ", length);
}

/// Returns R, which is 0 if every view is absent.
inline Index check_completions(const Completions& out, const OracleOptions& options,
                               const Sequences& references) {
  const Index batch = references.tokens.shape[1];
  const Index rows = max(out.counts.shape[0], max(out.minima.shape[0], out.end_regrets.shape[0]));
  if (out.tokens || out.counts) {
    const Index needed = min<Index>(options.vocabulary, references.tokens.shape[0] + 1);
    require_shape("completions.counts", out.counts, {max(rows, out.tokens.shape[0]), batch});
    require_shape("completions.tokens", out.tokens,
                  {rows, batch, max(needed, out.tokens.shape[2])});
  }
  require_shape_if_given("completions.minima", out.minima, {rows, batch});
  require_shape_if_given("completions.end_regrets", out.end_regrets, {rows, batch});
  return rows;
}

/// `fill(Band)` is the strategy.
template <class Backend, class Fill>
void optimal_completions(Backend& backend, const OracleOptions& options,
                         const Sequences& references, const Sequences& hypotheses,
                         const OracleOutputs& outputs, Bytes workspace, const Fill& fill) {
  const Index batch = references.tokens.shape[1];
  const Index longest = hypotheses.tokens.shape[0];
  check_options(options);
  check_sequences("references", references, batch);
  check_sequences("hypotheses", hypotheses, batch);
  require_shape_if_given("outputs.distances", outputs.distances, {batch});
  const Index prefixes = check_completions(outputs.completions, options, references);
  require(prefixes <= longest + 1, "completions: expected at most ", longest + 1,
          " rows, one more than the hypotheses' padded length, found ", prefixes);
  Arena arena(workspace, "workspace");
  Band band{
      options, references, hypotheses, {arena, {batch, references.tokens.shape[0], prefixes}}};
  arena.check();
  if (batch == 0) {
    return;
  }

  link_repeats(backend, options, references, band.work.links);
  const Index rows = outputs.distances ? longest + 1 : prefixes;
  for (; band.first < rows; band.first += kBandRows) {
    band.rows = static_cast<int>(min(kBandRows, rows - band.first));
    band.kept_rows = static_cast<int>(clamp<Index>(prefixes - band.first, 0, kBandRows));
    fill(band);
    backend.for_each_row(batch * band.kept_rows, ReadBand{band, outputs.completions});
  }
  if (outputs.distances) {
    backend.for_each_row(batch, ReadDistances{band, outputs.distances});
  }
}

template <class Backend>
void general_fill(Backend& backend, const Band& band) {
  backend.for_each_row(band.work.row.shape[0], FillBand{band});
}

struct ExpandCosts {
  static constexpr int kTeam = 128;

  Completions from;
  View<float, 3> costs;
  Token end_token;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Index prefix = row / costs.shape[1];
    const Index pair = row % costs.shape[1];
    const int count = from.counts[prefix][pair];
    const auto minimum = static_cast<float>(from.minima[prefix][pair]);
    const View<float, 1> out = costs[prefix][pair];
    team.for_each(out.shape[0], [&](int token) { out[token] = count > 0 ? minimum + 1 : 0; });
    if (count == 0) {
      return;
    }
    team.sync();
    team.once(
        [&] { out[end_token] = minimum + static_cast<float>(from.end_regrets[prefix][pair]); });
    team.sync();
    const View<Token, 1> tokens = from.tokens[prefix][pair];
    team.for_each(count, [&](int k) { out[tokens[k]] = minimum; });
  }
};

template <class Backend>
void completion_costs(Backend& backend, const OracleOptions& options, const Completions& from,
                      const View<float, 3>& costs) {
  const Index rows = from.counts.shape[0];
  const Index batch = from.counts.shape[1];
  check_options(options);
  require_shape("completions.counts", from.counts, {rows, batch});
  require_shape("completions.tokens", from.tokens, {rows, batch, from.tokens.shape[2]});
  require_shape("completions.minima", from.minima, {rows, batch});
  require_shape("completions.end_regrets", from.end_regrets, {rows, batch});
  require_shape("costs", costs, {rows, batch, options.vocabulary});
  backend.for_each_row(rows * batch, ExpandCosts{from, costs, options.end_token});
}

}  // namespace ocd::ops
