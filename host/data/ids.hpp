// The rules for utterance ids, in any kind of file.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <unordered_map>

#include "host/common/error.hpp"

namespace ocd {

/// Numbers ids from 0 in the order that they are added.
class IdIndex {
 public:
  /// Throws InputError if the id is repeated, or could not be read back from an "id text" line.
  void add(const std::string& id, const std::string& origin) {
    if (id.find(' ') != std::string::npos) {
      throw InputError(origin, ": the id \"", id, "\" holds white space");
    }
    const auto [entry, added] = entries_.emplace(id, Entry{entries_.size(), origin});
    if (!added) {
      throw InputError(origin, ": the id \"", id, "\" was already used at ", entry->second.origin);
    }
  }

  std::optional<std::size_t> find(const std::string& id) const {
    const auto entry = entries_.find(id);
    return entry == entries_.end() ? std::nullopt : std::optional(entry->second.position);
  }

 private:
  struct Entry {
    std::size_t position;
    std::string origin;
  };

  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace ocd
