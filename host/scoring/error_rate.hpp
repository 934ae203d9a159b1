// Word and character error rates.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "host/scoring/alignment.hpp"

namespace ocd {

struct EditCounts {
  std::int64_t substitutions = 0;
  std::int64_t deletions = 0;
  std::int64_t insertions = 0;
  std::int64_t reference_length = 0;

  std::int64_t errors() const { return substitutions + deletions + insertions; }

  /// Errors over reference length, which can exceed 1. Empty when there is no reference.
  std::optional<double> rate() const;

  EditCounts& operator+=(const EditCounts& other);
  bool operator==(const EditCounts&) const = default;
};

/// Aligns two sequences of symbols at unit costs, in linear memory. Of the alignments with the
/// fewest errors, it counts the one with the most matches. Time goes as length times errors.
EditCounts count_edits(std::u32string_view reference, std::u32string_view hypothesis);

/// Totals over a corpus, so that a rate is never a mean of rates.
struct ErrorRates {
  EditCounts words;
  EditCounts characters;  ///< Code points, the spaces between words included.

  /// Normalises both texts, then adds their edits.
  void add(std::string_view reference, std::string_view hypothesis);

  ErrorRates& operator+=(const ErrorRates& other);
};

/// The alignment's own word errors, and the character errors, at unit costs, of the readings that
/// it chose. An optional word that the other side lacks is a correct word with no characters.
ErrorRates rates_of(const Alignment& alignment);

/// `wer` and `cer` as fractions, null when there is no reference; and the words' `substitutions`,
/// `deletions`, `insertions` and `reference_words`.
nlohmann::json to_json(const ErrorRates& rates);

/// "12.50%", or "undefined".
std::string rate_text(const EditCounts& counts);

/// The rate and its counts, with a line end. `unit` is "word" or "character".
std::string summary_line(std::string_view name, const EditCounts& counts, std::string_view unit);

/// Two lines for people, each with its line end.
std::string summary(const ErrorRates& rates);

}  // namespace ocd
