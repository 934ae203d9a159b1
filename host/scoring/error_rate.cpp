#include "host/scoring/error_rate.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdlib>
#include <iomanip>
#include <vector>

#include "host/common/counted.hpp"
#include "host/data/text.hpp"
#include "ops/message.hpp"

namespace ocd {
namespace {

nlohmann::json rate_or_null(const EditCounts& counts) {
  const std::optional<double> rate = counts.rate();
  return rate ? nlohmann::json(*rate) : nlohmann::json();
}

/// Counts an alignment that is at least as good as any that strays no more than `slack` from the
/// diagonals between the table's two corners.
///
/// Deleting the whole reference and inserting the whole hypothesis is an alignment, on which each
/// match saves two errors and each substitution one. The table holds the greatest saving in its
/// high half and the number of matches in its low half. That breaks ties, and needs no trace back.
/// A cell outside the band keeps an earlier row's saving, which is still one that can be had.
EditCounts count_in_band(std::u32string_view reference, std::u32string_view hypothesis,
                         std::int64_t slack) {
  constexpr std::int64_t kSaved = std::int64_t{1} << 32;
  constexpr std::int64_t kMatch = 2 * kSaved + 1;
  const std::int64_t surplus = std::ssize(reference) - std::ssize(hypothesis);
  const std::int64_t behind = slack + std::max<std::int64_t>(-surplus, 0);
  const std::int64_t ahead = slack + std::max<std::int64_t>(surplus, 0);

  std::vector<std::int64_t> row(reference.size() + 1);
  for (std::int64_t i = 0; i < std::ssize(hypothesis); ++i) {
    const std::int64_t begin = std::max<std::int64_t>(i - behind, 0);
    const std::int64_t end = std::min<std::int64_t>(i + ahead + 1, std::ssize(reference));
    std::int64_t diagonal = row[begin];
    std::int64_t best = diagonal;
    for (std::int64_t j = begin; j < end; ++j) {
      const std::int64_t paired = diagonal + (reference[j] == hypothesis[i] ? kMatch : kSaved);
      diagonal = row[j + 1];
      best = std::max(best, std::max(paired, diagonal));
      row[j + 1] = best;
    }
  }

  const std::int64_t matches = row.back() % kSaved;
  const std::int64_t substitutions = row.back() / kSaved - 2 * matches;
  return {.substitutions = substitutions,
          .deletions = std::ssize(reference) - matches - substitutions,
          .insertions = std::ssize(hypothesis) - matches - substitutions,
          .reference_length = std::ssize(reference)};
}

void append_word(std::string& text, const std::string& word) {
  text.append(text.empty() || word.empty() ? "" : " ").append(word);
}

}  // namespace

std::optional<double> EditCounts::rate() const {
  if (reference_length == 0) {
    return std::nullopt;
  }
  return static_cast<double>(errors()) / static_cast<double>(reference_length);
}

EditCounts& EditCounts::operator+=(const EditCounts& other) {
  substitutions += other.substitutions;
  deletions += other.deletions;
  insertions += other.insertions;
  reference_length += other.reference_length;
  return *this;
}

// To stray by one more costs a deletion and an insertion, so the errors of any alignment bound how
// far the best ones stray (Ukkonen's band).
EditCounts count_edits(std::u32string_view reference, std::u32string_view hypothesis) {
  const std::int64_t surplus = std::abs(std::ssize(reference) - std::ssize(hypothesis));
  for (std::int64_t slack = 1;;) {
    const EditCounts counts = count_in_band(reference, hypothesis, slack);
    const std::int64_t enough = (counts.errors() - surplus) / 2;
    if (slack >= enough) {
      return counts;
    }
    slack = std::min(enough, 8 * slack);
  }
}

void ErrorRates::add(std::string_view reference, std::string_view hypothesis) {
  *this += rates_of(align(plain_words(reference), plain_words(hypothesis)));
}

ErrorRates& ErrorRates::operator+=(const ErrorRates& other) {
  words += other.words;
  characters += other.characters;
  return *this;
}

ErrorRates rates_of(const Alignment& alignment) {
  EditCounts words;
  std::string reference;
  std::string hypothesis;
  for (const AlignedPair& pair : alignment) {
    words += {.substitutions = pair.edit == Edit::substitution,
              .deletions = pair.edit == Edit::deletion,
              .insertions = pair.edit == Edit::insertion,
              .reference_length = pair.edit != Edit::insertion};
    if (pair.edit != Edit::correct || pair.reference == pair.hypothesis) {
      append_word(reference, pair.reference);
      append_word(hypothesis, pair.hypothesis);
    }
  }
  return {words, count_edits(code_points(reference), code_points(hypothesis))};
}

nlohmann::json to_json(const ErrorRates& rates) {
  return {{"wer", rate_or_null(rates.words)},
          {"cer", rate_or_null(rates.characters)},
          {"substitutions", rates.words.substitutions},
          {"deletions", rates.words.deletions},
          {"insertions", rates.words.insertions},
          {"reference_words", rates.words.reference_length}};
}

std::string rate_text(const EditCounts& counts) {
  const std::optional<double> rate = counts.rate();
  return rate ? message(std::fixed, std::setprecision(2), 100 * *rate, '%') : "undefined";
}

std::string summary_line(std::string_view name, const EditCounts& counts, std::string_view unit) {
  return message(name, ' ', rate_text(counts), " (", counted(counts.errors(), "error"), " in ",
                 counted(counts.reference_length, unit), ": ",
                 counted(counts.substitutions, "substitution"), ", ",
                 counted(counts.deletions, "deletion"), ", ",
                 counted(counts.insertions, "insertion"), ")\n");
}

std::string summary(const ErrorRates& rates) {
  return summary_line("WER", rates.words, "word") +
         summary_line("CER", rates.characters, "character");
}

}  // namespace ocd
