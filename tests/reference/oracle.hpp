// Edit distance by the textbook table, and optimal completions by their definition.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <unordered_set>
#include <vector>

namespace ocd::reference {

using Tokens = std::vector<std::int32_t>;

/// table[i][j] is the distance from the first i tokens of the hypothesis to the first j of the
/// reference.
inline std::vector<std::vector<int>> edit_table(const Tokens& reference, const Tokens& hypothesis) {
  std::vector table(hypothesis.size() + 1, std::vector<int>(reference.size() + 1));
  std::iota(table[0].begin(), table[0].end(), 0);
  for (std::size_t i = 1; i <= hypothesis.size(); ++i) {
    table[i][0] = static_cast<int>(i);
    for (std::size_t j = 1; j <= reference.size(); ++j) {
      const int substitution = hypothesis[i - 1] == reference[j - 1] ? 0 : 1;
      table[i][j] =
          std::min({table[i - 1][j] + 1, table[i][j - 1] + 1, table[i - 1][j - 1] + substitution});
    }
  }
  return table;
}

inline int edit_distance(const Tokens& reference, const Tokens& hypothesis) {
  return edit_table(reference, hypothesis).back().back();
}

/// What the oracle says of one prefix.
struct Completion {
  Tokens tokens;  ///< The distinct optimal next tokens, in the order of the reference.
  int minimum = 0;
  int end_regret = 0;

  bool operator==(const Completion&) const = default;
};

/// One for each prefix of the hypothesis, from the empty one to the whole.
inline std::vector<Completion> completions(const Tokens& reference, const Tokens& hypothesis,
                                           std::int32_t end_token) {
  std::vector<Completion> result;
  for (const std::vector<int>& row : edit_table(reference, hypothesis)) {
    Completion& completion = result.emplace_back();
    completion.minimum = std::ranges::min(row);
    completion.end_regret = row.back() - completion.minimum;
    std::unordered_set<std::int32_t> seen;
    for (std::size_t j = 0; j < row.size(); ++j) {
      const std::int32_t next = j < reference.size() ? reference[j] : end_token;
      if (row[j] == completion.minimum && seen.insert(next).second) {
        completion.tokens.push_back(next);
      }
    }
  }
  return result;
}

/// The least distance to the reference of `prefix` followed by up to `budget` tokens other than the
/// end token, found by trying them all.
inline int nearest_completion(const Tokens& reference, Tokens prefix, std::size_t budget,
                              std::int32_t vocabulary, std::int32_t end_token) {
  int nearest = edit_distance(reference, prefix);
  prefix.emplace_back();
  for (std::int32_t token = 0; token < vocabulary && budget > 0; ++token) {
    if (token != end_token) {
      prefix.back() = token;
      nearest = std::min(nearest,
                         nearest_completion(reference, prefix, budget - 1, vocabulary, end_token));
    }
  }
  return nearest;
}

/// For each next token, the least distance still within reach: the paper's -Q. It takes
/// exponential time. A suffix longer than the reference has a token that is better deleted, so
/// none is tried.
inline std::vector<int> brute_force_costs(const Tokens& reference, const Tokens& prefix,
                                          std::int32_t vocabulary, std::int32_t end_token) {
  std::vector<int> costs;
  for (std::int32_t token = 0; token < vocabulary; ++token) {
    Tokens longer = prefix;
    longer.push_back(token);
    costs.push_back(token == end_token ? edit_distance(reference, prefix)
                                       : nearest_completion(reference, longer, reference.size(),
                                                            vocabulary, end_token));
  }
  return costs;
}

}  // namespace ocd::reference
