// One row of an edit-distance table, and the optimal next tokens that it implies.
//
// Neighbouring cells differ by at most 1, so a row is kept as two bits a cell, and 32 cells advance
// in a dozen integer instructions (Myers 1999, in Hyyro's form for blocks).
#pragma once

#include <ocd/oracle.hpp>

#include <cstdint>

#include "ops/math.hpp"

namespace ocd::ops {

constexpr int kWordCells = 32;

/// Bit k of word w says that d(i, j + 1) is one above, or one below, d(i, j), for j = 32 w + k.
struct EditWord {
  std::uint32_t rises;
  std::uint32_t falls;

  /// A word of row 0, where d(0, j) = j.
  static OCD_HOST_DEVICE EditWord first() { return {~0U, 0}; }

  OCD_HOST_DEVICE int change(std::uint32_t cells = ~0U) const {
    return count_bits(rises & cells) - count_bits(falls & cells);
  }
};

/// How one column changes from a row to the next: bit 0 if it rises, bit 1 if it falls.
using EditCarry = std::uint32_t;
constexpr EditCarry kColumnZeroCarry = 1;  // d(i, 0) = i.

/// Moves a word to the next row. `matches` marks its reference tokens that equal the new hypothesis
/// token. Takes the carry of the column on its left, and returns that of its last column.
OCD_HOST_DEVICE EditCarry advance(EditWord& word, std::uint32_t matches, EditCarry carry) {
  const std::uint32_t sources = matches | carry >> 1;
  const std::uint32_t free_diagonal =
      (((sources & word.rises) + word.rises) ^ word.rises) | sources;
  const std::uint32_t column_rises = word.falls | ~(free_diagonal | word.rises);
  const std::uint32_t column_falls = word.rises & free_diagonal;
  const std::uint32_t left_rises = column_rises << 1 | (carry & 1);
  const std::uint32_t left_falls = column_falls << 1 | carry >> 1;
  const std::uint32_t no_rise = matches | word.falls;
  word = {left_falls | ~(no_rise | left_rises), left_rises & no_rise};
  return column_rises >> 31 | (column_falls >> 31) << 1;
}

/// Vocabularies up to this size keep a set's members in one register. Larger ones need `links`.
constexpr int kSmallVocabulary = 64;

/// One sequence of a batch of references.
struct Reference {
  View<const Token, 1> tokens;
  int length;

  OCD_HOST_DEVICE Reference(const Sequences& batch, Index sequence)
      : length(length_of(batch.lengths, sequence, batch.tokens.shape[0])) {
    if (length > 0) {
      tokens = batch.tokens.transposed()[sequence];
    }
  }

  OCD_HOST_DEVICE int words() const { return (length + kWordCells - 1) / kWordCells; }

  OCD_HOST_DEVICE std::uint32_t matches(int word, Token token) const {
    const int first = word * kWordCells;
    const int count = min(kWordCells, length - first);
    std::uint32_t bits = 0;
    for (int k = 0; k < count; ++k) {
      bits |= std::uint32_t{tokens[first + k] == token} << k;
    }
    return bits;
  }

  /// The last position before this one that has the same token, or -1.
  OCD_HOST_DEVICE int link(int position) const {
    const Token token = tokens[position];
    do {
      --position;
    } while (position >= 0 && tokens[position] != token);
    return position;
  }

  OCD_HOST_DEVICE void advance_row(const View<EditWord, 1>& row, Token token) const {
    EditCarry carry = kColumnZeroCarry;
    for (int word = 0; word < words(); ++word) {
      carry = advance(row[word], matches(word, token), carry);
    }
  }
};

/// Row `prefix` of a table.
struct EditRow {
  Reference reference;
  View<const EditWord, 1> words;
  int prefix;

  /// Cells past the reference's end read as rising, so none of them is ever a minimum.
  OCD_HOST_DEVICE EditWord word(int index) const {
    const int cells = reference.length - index * kWordCells;
    const std::uint32_t past_end = cells < kWordCells ? ~0U << cells : 0;
    const EditWord stored = words[index];
    return {stored.rises | past_end, stored.falls & ~past_end};
  }

  /// d(prefix, to) - d(prefix, from), for from <= to.
  OCD_HOST_DEVICE int change(int from, int to) const {
    int total = 0;
    for (int index = from / kWordCells; index * kWordCells < to; ++index) {
      const int low = max(from - index * kWordCells, 0);
      const int high = min(to - index * kWordCells, kWordCells);
      total += word(index).change(~0U << low & ~0U >> (kWordCells - high));
    }
    return total;
  }

  OCD_HOST_DEVICE int distance(int column) const { return prefix + change(0, column); }
};

/// The lowest of a word's 32 cells, and which of them reach it.
struct WordMinimum {
  int value = INT32_MAX;
  std::uint32_t cells = 0;

  /// `left` is the cell before the word.
  OCD_HOST_DEVICE WordMinimum(EditWord word, int left) {
    // Only the first cell and the falls can start a new minimum. It holds until the next change.
    const std::uint32_t changes = word.rises | word.falls;
    for (std::uint32_t starts = word.falls | 1; starts != 0; starts &= starts - 1) {
      const std::uint32_t through = starts ^ (starts - 1);
      const std::uint32_t later = changes & ~through;
      const std::uint32_t run = ~later & (later - 1) & ~(through >> 1);
      const int cell = left + word.change(through);
      cells = cell < value ? run : cell == value ? cells | run : cells;
      value = min(value, cell);
    }
  }
};

/// Collects the tokens that follow a row's lowest columns, each token once.
class TargetSet {
 public:
  /// `links` holds `Reference::link` of every position, if the vocabulary is not small.
  OCD_HOST_DEVICE TargetSet(const OracleOptions& options, const std::int32_t* links,
                            const View<Token, 1>& out)
      : end_token_(options.end_token),
        links_(options.vocabulary > kSmallVocabulary ? links : nullptr),
        out_(out) {}

  OCD_HOST_DEVICE void clear() {
    count_ = 0;
    seen_ = 0;
  }

  /// Columns come in rising order, and all since the last `clear` have one value.
  OCD_HOST_DEVICE void add(const EditRow& row, int column) {
    Token token = end_token_;
    if (column < row.reference.length) {
      token = row.reference.tokens[column];
      const std::uint64_t bit = std::uint64_t{1} << (token & (kSmallVocabulary - 1));
      if ((seen_ & bit) != 0 && (links_ == nullptr || repeats(row, column))) {
        return;
      }
      seen_ |= bit;
    }
    if (count_ < out_.shape[0]) {
      out_[count_++] = token;
    }
  }

  OCD_HOST_DEVICE int count() const { return count_; }

 private:
  /// Whether an earlier column with this token is as low. The walk stops at the first that is, so
  /// the walks of one row visit each position at most once.
  OCD_HOST_DEVICE bool repeats(const EditRow& row, int column) const {
    int rise = 0;
    for (int earlier = links_[column]; earlier >= 0; earlier = links_[column]) {
      rise += row.change(earlier, column);
      if (rise == 0) {
        return true;
      }
      column = earlier;
    }
    return false;
  }

  Token end_token_;
  const std::int32_t* links_;
  View<Token, 1> out_;
  int count_ = 0;
  std::uint64_t seen_ = 0;
};

struct RowSummary {
  int count = 0;
  int minimum = 0;
  int end_regret = 0;
};

OCD_HOST_DEVICE RowSummary find_targets(const EditRow& row, TargetSet set) {
  // The words' last cells bound the minimum, which rules out most words without a look inside.
  const int words = row.reference.words();
  int minimum = row.prefix;
  int left = row.prefix;
  for (int index = 0; index < words; ++index) {
    left += row.word(index).change();
    minimum = min(minimum, left);
  }
  const int last = left - (words * kWordCells - row.reference.length);
  minimum = min(minimum, last);

  if (row.prefix == minimum) {
    set.add(row, 0);
  }
  left = row.prefix;
  for (int index = 0; index < words; ++index) {
    const EditWord word = row.word(index);
    if (left - count_bits(word.falls) <= minimum) {
      const WordMinimum lowest(word, left);
      if (lowest.value < minimum) {
        minimum = lowest.value;
        set.clear();
      }
      for (auto cells = lowest.value == minimum ? lowest.cells : 0; cells != 0;
           cells &= cells - 1) {
        set.add(row, index * kWordCells + lowest_bit(cells) + 1);
      }
    }
    left += word.change();
  }
  return {set.count(), minimum, last - minimum};
}

}  // namespace ocd::ops
