#include "host/data/corpora/output_folder.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <system_error>

#include "host/common/error.hpp"
#include "host/common/files.hpp"
#include "host/data/lines.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;

constexpr const char* kRecordName = ".ocd-prepared";

/// A link counts even if it leads nowhere, since writing would follow it.
bool is_taken(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::set<fs::path> read_record(const fs::path& record) {
  std::set<fs::path> files;
  if (!is_taken(record)) {
    return files;
  }
  for (const Line& line : read_lines(record)) {
    const fs::path file = line.text;
    if (file.is_absolute() || std::ranges::count(file, fs::path("..")) > 0) {
      throw InputError(line.origin, ": ", line.text, " is outside the folder");
    }
    files.insert(file);
  }
  return files;
}

void refuse_to_remove(const std::vector<fs::path>& inputs, const fs::path& folder,
                      const std::set<fs::path>& previous) {
  std::multimap<fs::path, fs::path> by_name;
  for (const fs::path& file : previous) {
    by_name.emplace(file.filename(), folder / file);
  }
  for (const fs::path& input : inputs) {
    std::error_code ignored;
    for (auto [file, end] = by_name.equal_range(input.filename()); file != end; ++file) {
      if (fs::equivalent(input, file->second, ignored)) {
        throw InputError(
            "the corpus needs ", input.string(),
            ", which a second run in its folder would remove; choose another output folder");
      }
    }
  }
}

void create_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw InputError("cannot create the folder \"", folder.string(), "\": ", error.message());
  }
}

}  // namespace

void claim_output_files(const fs::path& folder, const std::vector<fs::path>& files,
                        const std::vector<fs::path>& inputs) {
  const std::set<fs::path> previous = read_record(folder / kRecordName);
  refuse_to_remove(inputs, folder, previous);
  std::set<fs::path> folders{folder};
  std::string record;
  for (const fs::path& file : files) {
    if (!previous.contains(file) && is_taken(folder / file)) {
      throw InputError((folder / file).string(),
                       " exists, and `ocd prepare` did not write it; move it, or choose another "
                       "output folder");
    }
    folders.insert((folder / file).parent_path());
    record += file.string() + '\n';
  }

  std::ranges::for_each(folders, create_folder);
  for (const fs::path& file : previous) {
    fs::remove(folder / file);
  }
  // The record precedes the files, so that an interrupted run can be repeated.
  write_file_atomically(folder / kRecordName, record);
}

}  // namespace ocd
