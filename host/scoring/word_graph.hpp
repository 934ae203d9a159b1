// A transcript that may be read in more than one way, such as "it { is / was / @ } so".
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "host/data/text.hpp"

namespace ocd {

/// Each path from `words[0]`, which is blank, to one of `ends` is a reading.
struct WordGraph {
  struct Word {
    std::string text;        ///< Empty for a blank, which stands for no word.
    std::vector<int> after;  ///< The earlier words that it may follow.

    bool operator==(const Word&) const = default;
  };

  std::vector<Word> words = {Word{}};
  std::vector<int> ends = {0};

  /// Adds a word that follows any of the ends, and becomes the only one.
  void append(std::string text) {
    words.push_back({std::move(text), std::move(ends)});
    ends = {static_cast<int>(words.size()) - 1};
  }

  bool operator==(const WordGraph&) const = default;
};

/// The one reading of a text that has no markup.
inline WordGraph plain_words(std::string_view text) {
  WordGraph graph;
  for (std::string& word : split_words(text)) {
    graph.append(std::move(word));
  }
  return graph;
}

}  // namespace ocd
