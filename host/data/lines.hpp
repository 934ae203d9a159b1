// Text files as lines, whichever system saved them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ocd {

struct Line {
  std::string text;    ///< Valid UTF-8, as it was written, without its line end.
  std::string origin;  ///< "file:line", for errors.
};

/// The lines of a UTF-8 file that are not blank. They may end in LF, CRLF or CR, and byte order
/// marks are dropped.
std::vector<Line> read_lines(const std::filesystem::path& path);

}  // namespace ocd
