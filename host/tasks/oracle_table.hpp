// The oracle's whole table for two strings, for people to look at.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ocd {

struct OracleTable {
  struct Row {
    std::string prefix;
    std::vector<int> distances;  ///< To each prefix of the reference, from the empty one.
    int minimum;
    std::vector<std::string> targets;
  };

  std::vector<std::string> reference;  ///< A token for each Unicode character.
  std::vector<Row> rows;  ///< One for each prefix of the hypothesis, from the empty one.
};

/// Throws InputError if a string has more than 10000 characters.
OracleTable oracle_table(std::string_view reference, std::string_view hypothesis);

}  // namespace ocd
