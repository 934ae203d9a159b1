// Files of "id value" lines, such as Kaldi's tables and LibriSpeech's transcripts.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "host/data/ids.hpp"
#include "host/data/lines.hpp"
#include "host/data/text.hpp"

namespace ocd {

/// Without the spaces and tabs at its ends. Unlike normalize_text(), it is safe for a path.
inline std::string_view trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t") + 1);
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

struct TableRow {
  std::string id;
  std::string value;  ///< The rest of the line as it was written, which may be nothing.
  std::string origin;
};

class Table {
 public:
  Table() = default;

  /// Throws InputError if the file is unreadable or repeats an id.
  explicit Table(const std::filesystem::path& path) {
    for (Line& line : read_lines(path)) {
      const std::string_view text = trimmed(line.text);
      const std::string_view id = text.substr(0, text.find_first_of(" \t"));
      add({normalize_text(id), std::string(trimmed(text.substr(id.size()))),
           std::move(line.origin)});
    }
  }

  void add(TableRow row) {
    index_.add(row.id, row.origin);
    rows_.push_back(std::move(row));
  }

  const std::vector<TableRow>& rows() const { return rows_; }

  /// Null if there is none.
  const TableRow* find(const std::string& id) const {
    const auto position = index_.find(id);
    return position ? &rows_[*position] : nullptr;
  }

  /// Throws InputError at the first row whose id `other` lacks.
  void require_ids_in(const Table& other, std::string_view other_name) const {
    for (const TableRow& row : rows_) {
      if (other.find(row.id) == nullptr) {
        throw InputError(row.origin, ": \"", row.id, "\" has no line in ", other_name);
      }
    }
  }

 private:
  std::vector<TableRow> rows_;
  IdIndex index_;
};

}  // namespace ocd
