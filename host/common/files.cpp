#include "host/common/files.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "host/common/error.hpp"

namespace ocd {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

std::error_code last_error() {
  return {errno, std::generic_category()};
}

std::error_code write_to_disk(const std::filesystem::path& path,
                              std::span<const std::string_view> pieces) {
  const File file(std::fopen(path.c_str(), "wb"));
  const auto write = [&](std::string_view bytes) {
    return bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size();
  };
  const bool written = file && std::ranges::all_of(pieces, write) && std::fflush(file.get()) == 0 &&
                       fsync(fileno(file.get())) == 0;
  return written ? std::error_code() : last_error();
}

}  // namespace

std::string read_file(const std::filesystem::path& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (file && !std::feof(file.get()) && !std::ferror(file.get())) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
  }
  if (!file || std::ferror(file.get())) {
    const std::error_code error = last_error();
    throw InputError("cannot read ", path.string(), ": ", error.message());
  }
  return bytes;
}

void write_file_atomically(const std::filesystem::path& path, std::string_view bytes) {
  write_pieces_atomically(path, {&bytes, 1});
}

void write_pieces_atomically(const std::filesystem::path& path,
                             std::span<const std::string_view> pieces) {
  const std::filesystem::path temporary = message(path.string(), '.', getpid(), ".tmp");
  std::error_code error = write_to_disk(temporary, pieces);
  if (!error) {
    std::filesystem::rename(temporary, path, error);
  }
  if (error) {
    std::remove(temporary.c_str());
    throw std::system_error(error, "cannot write " + path.string());
  }
}

bool is_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

bool is_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder) {
  std::error_code error;
  const std::filesystem::directory_iterator entries(folder, error);
  if (error) {
    throw InputError("cannot read the folder ", folder.string(), ": ", error.message());
  }
  std::vector<std::filesystem::path> paths;
  for (const std::filesystem::path& path : entries) {
    if (!path.filename().native().starts_with('.')) {
      paths.push_back(path);
    }
  }
  std::ranges::sort(paths);
  return paths;
}

std::vector<std::filesystem::path> list_subfolders(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths = list_folder(folder);
  std::erase_if(paths, [](const std::filesystem::path& path) { return !is_folder(path); });
  return paths;
}

std::string lowercase_extension(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  std::ranges::transform(extension, extension.begin(), [](unsigned char letter) {
    return static_cast<char>(std::tolower(letter));
  });
  return extension;
}

}  // namespace ocd
