#include "host/scoring/alignment.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <unordered_set>
#include <utility>

namespace ocd {
namespace {

template <class Cost>
struct Prices {
  Cost match;
  Cost substitution;
  Cost gap;  ///< A deletion or an insertion.
  Cost optional_gap;
  Cost blank_gap;
};

/// One error outweighs any number of matches.
constexpr std::int64_t kError = std::int64_t{1} << 32;
constexpr Prices<std::int64_t> kUnitPrices{-1, kError, kError, 0, 0};

/// sclite sums in single precision, and its rounding decides some ties.
constexpr Prices<float> kSclitePrices{0, 4, 3, 2, 0.001F};

/// A word as it is compared.
template <class Cost>
struct Token {
  const std::string* word;  ///< Equal words share an address. Null for a blank.
  std::span<const int> after;
  Cost gap;
  bool optional;
};

/// A cell of the table is the cheapest alignment that ends at one word of each side.
template <class Cost>
struct Cell {
  Cost cost = std::numeric_limits<Cost>::max();
  int row = 0;
  int column = 0;
};

/// Fills the table a block of rows at a time, and keeps only the rows that later blocks read. The
/// trace back fills each block again as it gets there.
template <class Cost>
class Aligner {
 public:
  Aligner(const WordGraph& reference, const WordGraph& hypothesis, const Prices<Cost>& prices,
          const AlignmentOptions& options)
      : prices_(prices),
        reference_(tokens_of(reference, options)),
        hypothesis_(tokens_of(hypothesis, options)),
        block_rows_(std::max(kLeastBlockRows, static_cast<int>(std::sqrt(reference_.size())))),
        rows_(reference_.size()),
        kept_(reference_.size()) {
    for (int row = 0; row < std::ssize(reference_); ++row) {
      for (const int earlier : reference_[row].after) {
        kept_[earlier] = kept_[earlier] || block_of(earlier) != block_of(row);
      }
    }
    for (const int row : reference.ends) {
      kept_[row] = true;
    }
    for (int row = 0; row < std::ssize(reference_); row += block_rows_) {
      enter_block(block_of(row), std::ssize(hypothesis_));
    }
    end_ = cheapest(reference.ends, hypothesis.ends);
  }

  Alignment trace_back() && {
    Alignment alignment;
    for (Cell<Cost> cell = end_; cell.row > 0 || cell.column > 0;) {
      if (block_of(cell.row) != block_) {
        enter_block(block_of(cell.row), cell.column + 1);
      }
      const Cell<Cost> from = best_step(cell.row, cell.column);
      // Token 0 is blank, so it stands for a side that does not move.
      const Token<Cost>& reference = reference_[from.row == cell.row ? 0 : cell.row];
      const Token<Cost>& hypothesis = hypothesis_[from.column == cell.column ? 0 : cell.column];
      if (reference.word || hypothesis.word) {
        alignment.push_back({edit_of(reference, hypothesis), reference.word ? *reference.word : "",
                             hypothesis.word ? *hypothesis.word : ""});
      }
      cell = from;
    }
    std::ranges::reverse(alignment);
    return alignment;
  }

 private:
  /// Enough that a sentence is filled only once.
  static constexpr int kLeastBlockRows = 128;

  static Edit edit_of(const Token<Cost>& reference, const Token<Cost>& hypothesis) {
    if (!hypothesis.word) {
      return reference.optional ? Edit::correct : Edit::deletion;
    }
    if (!reference.word) {
      return hypothesis.optional ? Edit::correct : Edit::insertion;
    }
    return reference.word == hypothesis.word ? Edit::correct : Edit::substitution;
  }

  std::vector<Token<Cost>> tokens_of(const WordGraph& graph, const AlignmentOptions& options) {
    std::vector<Token<Cost>> tokens;
    for (const auto& [text, after] : graph.words) {
      const bool optional =
          options.optional_words && text.size() > 2 && text.starts_with('(') && text.ends_with(')');
      std::string word = optional ? text.substr(1, text.size() - 2) : text;
      if (options.costs == Costs::sclite) {
        std::ranges::transform(word, word.begin(), [](char byte) {
          return byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte - 'A' + 'a') : byte;
        });
      }
      if (word.empty()) {
        tokens.push_back({nullptr, after, prices_.blank_gap, false});
      } else {
        tokens.push_back({&*words_.insert(std::move(word)).first, after,
                          optional ? prices_.optional_gap : prices_.gap, optional});
      }
    }
    return tokens;
  }

  int block_of(int row) const { return row / block_rows_; }

  /// Frees the rows that no other block reads, and fills the first columns of this one.
  void enter_block(int block, int columns) {
    for (int row = 0; row < std::ssize(rows_); ++row) {
      if (block_of(row) == block) {
        rows_[row].assign(columns, 0);
        for (int column = row == 0 ? 1 : 0; column < columns; ++column) {
          rows_[row][column] = best_step(row, column).cost;
        }
      } else if (!kept_[row]) {
        rows_[row] = std::vector<Cost>();
      }
    }
    block_ = block;
  }

  /// The first of the cheapest cells, with `price` added.
  Cell<Cost> cheapest(std::span<const int> rows, std::span<const int> columns,
                      Cost price = 0) const {
    if (rows.size() == 1 && columns.size() == 1) {  // The usual case, and faster without loops.
      return {rows_[rows[0]][columns[0]] + price, rows[0], columns[0]};
    }
    Cell<Cost> best;
    for (const int row : rows) {
      for (const int column : columns) {
        if (rows_[row][column] < best.cost) {
          best = {rows_[row][column], row, column};
        }
      }
    }
    best.cost += price;
    return best;
  }

  /// The cost of a cell, and the cell that it is reached from. A pairing wins a tie, and then an
  /// insertion.
  Cell<Cost> best_step(int row, int column) const {
    const Token<Cost>& reference = reference_[row];
    const Token<Cost>& hypothesis = hypothesis_[column];
    Cell<Cost> best;
    const auto consider = [&](const Cell<Cost>& step) {
      if (step.cost < best.cost) {
        best = step;
      }
    };
    if (reference.word && hypothesis.word) {
      consider(cheapest(reference.after, hypothesis.after,
                        reference.word == hypothesis.word ? prices_.match : prices_.substitution));
    }
    if (column > 0) {
      consider(cheapest({&row, 1}, hypothesis.after, hypothesis.gap));
    }
    if (row > 0) {
      consider(cheapest(reference.after, {&column, 1}, reference.gap));
    }
    return best;
  }

  Prices<Cost> prices_;
  std::unordered_set<std::string> words_;
  std::vector<Token<Cost>> reference_;
  std::vector<Token<Cost>> hypothesis_;
  int block_rows_;
  std::vector<std::vector<Cost>> rows_;
  std::vector<bool> kept_;
  int block_ = 0;
  Cell<Cost> end_;
};

}  // namespace

Alignment align(const WordGraph& reference, const WordGraph& hypothesis,
                const AlignmentOptions& options) {
  return options.costs == Costs::sclite
             ? Aligner(reference, hypothesis, kSclitePrices, options).trace_back()
             : Aligner(reference, hypothesis, kUnitPrices, options).trace_back();
}

}  // namespace ocd
