// Which words of a hypothesis stand for which words of its reference.
#pragma once

#include <string>
#include <vector>

#include "host/scoring/word_graph.hpp"

namespace ocd {

enum class Costs {
  unit,    ///< The fewest errors, and then the most matches.
  sclite,  ///< 3 for a deletion or insertion and 4 for a substitution, with A to Z as a to z.
};

struct AlignmentOptions {
  Costs costs = Costs::unit;
  /// As sclite's -D: "(uh)" matches "uh", and is correct too if the other side has nothing for it.
  bool optional_words = false;
};

/// Each is its mark in a report.
enum class Edit : char { correct = 'C', substitution = 'S', deletion = 'D', insertion = 'I' };

/// The words are as they were compared. A side that has none is empty.
struct AlignedPair {
  Edit edit;
  std::string reference;
  std::string hypothesis;

  bool operator==(const AlignedPair&) const = default;
};

using Alignment = std::vector<AlignedPair>;

/// The cheapest alignment of any reading of each, with ties broken as sclite breaks them. For n and
/// m words, time goes as n m and memory as sqrt(n) m.
Alignment align(const WordGraph& reference, const WordGraph& hypothesis,
                const AlignmentOptions& options = {});

}  // namespace ocd
