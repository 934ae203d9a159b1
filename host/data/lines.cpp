#include "host/data/lines.hpp"

#include <algorithm>
#include <string_view>

#include "host/common/files.hpp"
#include "host/common/origin.hpp"
#include "host/data/text.hpp"

namespace ocd {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// Removes the first line and its line end from `text`, and returns the line.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  return line;
}

}  // namespace

std::vector<Line> read_lines(const std::filesystem::path& path) {
  const std::string bytes = read_file(path);
  std::string_view rest = bytes;
  std::vector<Line> lines;
  for (std::size_t number = 1; !rest.empty(); ++number) {
    std::string_view text = take_line(rest);
    // Any line may have a mark, since files get concatenated.
    if (text.starts_with(kByteOrderMark)) {
      text.remove_prefix(kByteOrderMark.size());
    }
    std::string origin = path.string() + ':' + std::to_string(number);
    if (!with_origin(origin, [&] { return is_blank(text); })) {
      lines.push_back({std::string(text), std::move(origin)});
    }
  }
  return lines;
}

}  // namespace ocd
