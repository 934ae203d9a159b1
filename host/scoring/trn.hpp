// The markup of sclite's trn format, which docs/scoring.md lists.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "host/scoring/word_graph.hpp"

namespace ocd {

struct TrnLine {
  std::string id;
  std::string markup;
};

bool is_trn_comment(std::string_view line);

/// Empty unless the line ends with an id in parentheses.
std::optional<TrnLine> split_trn_line(std::string_view line);

/// Throws InputError on a malformed alternation.
WordGraph parse_trn_markup(std::string_view markup);

/// "some words (id)", with whatever would be read as markup escaped.
std::string trn_line(std::string_view id, std::string_view text);

}  // namespace ocd
