#include "host/data/corpora/source_folder.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "host/common/error.hpp"
#include "host/common/files.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxDepth = 2;

/// Keeps the names of links where it can, since a folder's name may say which split it is.
fs::path absolute_folder(const fs::path& folder) {
  const fs::path path = fs::absolute(folder);
  const bool goes_up = std::ranges::count(path, fs::path("..")) > 0;
  return goes_up ? fs::canonical(path) : (path / "").lexically_normal().parent_path();
}

/// Folders that are closed to the user, such as a disk's lost+found, are passed over.
std::vector<fs::path> level_below(const std::vector<fs::path>& level) {
  std::vector<fs::path> below;
  for (const fs::path& folder : level) {
    for (const fs::path& subfolder : list_subfolders(folder)) {
      if (access(subfolder.c_str(), R_OK | X_OK) == 0) {
        below.push_back(subfolder);
      }
    }
  }
  return below;
}

}  // namespace

fs::path find_corpus_folder(const fs::path& source,
                            const std::function<bool(const fs::path& folder)>& is_corpus,
                            std::string_view contents) {
  if (!is_folder(source)) {
    throw InputError(source.string(), " is not a folder; expected one that holds ", contents);
  }
  std::vector<fs::path> level{absolute_folder(source)};
  for (int depth = 0; depth <= kMaxDepth; ++depth) {
    if (depth > 0) {
      level = level_below(level);
    }
    const auto found = std::ranges::find_if(level, is_corpus);
    if (found == level.end()) {
      continue;
    }
    if (const auto rival = std::find_if(found + 1, level.end(), is_corpus); rival != level.end()) {
      throw InputError("both ", found->string(), " and ", rival->string(), " hold ", contents,
                       "; name one of them");
    }
    return *found;
  }
  throw InputError("neither ", source.string(), " nor a folder in it holds ", contents);
}

fs::path find_audio_file(const fs::path& stem) {
  constexpr std::array kExtensions{".flac", ".wav", ".sph", ".raw"};
  const auto* found = std::ranges::find_if(
      kExtensions, [&](const char* extension) { return is_file(stem.native() + extension); });
  return stem.native() + (found != kExtensions.end() ? *found : kExtensions.front());
}

}  // namespace ocd
