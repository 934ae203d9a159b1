#include "host/scoring/error_rate.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <iomanip>
#include <unordered_map>
#include <vector>

#include "host/common/counted.hpp"
#include "host/data/text.hpp"
#include "ops/message.hpp"

namespace ocd {
namespace {

/// Gives each distinct word a symbol, so that words align as characters do.
class WordSymbols {
 public:
  std::u32string encode(const std::vector<std::string>& words) {
    std::u32string symbols;
    for (const std::string& word : words) {
      symbols += symbols_.try_emplace(word, symbols_.size()).first->second;
    }
    return symbols;
  }

 private:
  std::unordered_map<std::string, char32_t> symbols_;
};

nlohmann::json rate_or_null(const EditCounts& counts) {
  const std::optional<double> rate = counts.rate();
  return rate ? nlohmann::json(*rate) : nlohmann::json();
}

std::string summary_line(std::string_view name, const EditCounts& counts, std::string_view unit) {
  const std::optional<double> rate = counts.rate();
  const std::string percent =
      rate ? message(std::fixed, std::setprecision(2), 100 * *rate, '%') : "undefined";
  return message(name, ' ', percent, " (", counted(counts.errors(), "error"), " in ",
                 counted(counts.reference_length, unit), ": ",
                 counted(counts.substitutions, "substitution"), ", ",
                 counted(counts.deletions, "deletion"), ", ",
                 counted(counts.insertions, "insertion"), ")\n");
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

// Deleting the whole reference and inserting the whole hypothesis is an alignment, on which each
// match saves two errors and each substitution one. The table holds the greatest saving in its high
// half and the number of matches in its low half. That breaks ties, and needs no trace back.
EditCounts count_edits(std::u32string_view reference, std::u32string_view hypothesis) {
  constexpr std::int64_t kSaved = std::int64_t{1} << 32;
  constexpr std::int64_t kMatch = 2 * kSaved + 1;

  std::vector<std::int64_t> row(reference.size());
  std::int64_t best = 0;
  for (const char32_t symbol : hypothesis) {
    std::int64_t diagonal = 0;
    best = 0;
    for (std::size_t j = 0; j < reference.size(); ++j) {
      const std::int64_t paired = diagonal + (reference[j] == symbol ? kMatch : kSaved);
      diagonal = row[j];
      best = std::max(best, std::max(paired, row[j]));
      row[j] = best;
    }
  }

  const std::int64_t matches = best % kSaved;
  const std::int64_t substitutions = best / kSaved - 2 * matches;
  return {.substitutions = substitutions,
          .deletions = std::ssize(reference) - matches - substitutions,
          .insertions = std::ssize(hypothesis) - matches - substitutions,
          .reference_length = std::ssize(reference)};
}

void ErrorRates::add(std::string_view reference, std::string_view hypothesis) {
  const std::vector<std::string> reference_words = split_words(reference);
  const std::vector<std::string> hypothesis_words = split_words(hypothesis);
  WordSymbols symbols;
  words += count_edits(symbols.encode(reference_words), symbols.encode(hypothesis_words));
  characters += count_edits(code_points(join_words(reference_words)),
                            code_points(join_words(hypothesis_words)));
}

nlohmann::json to_json(const ErrorRates& rates) {
  return {{"wer", rate_or_null(rates.words)},
          {"cer", rate_or_null(rates.characters)},
          {"substitutions", rates.words.substitutions},
          {"deletions", rates.words.deletions},
          {"insertions", rates.words.insertions},
          {"reference_words", rates.words.reference_length}};
}

std::string summary(const ErrorRates& rates) {
  return summary_line("WER", rates.words, "word") +
         summary_line("CER", rates.characters, "character");
}

}  // namespace ocd
