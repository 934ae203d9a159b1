// Whole files, in and out.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace ocd {

/// The bytes of a file or a pipe. Throws InputError if it cannot be read.
std::string read_file(const std::filesystem::path& path);

/// Replaces `path` so that, even after a crash, it holds either its old bytes or all the new ones.
/// Throws std::system_error if it cannot be written.
void write_file_atomically(const std::filesystem::path& path, std::string_view bytes);

/// ".wav" for "A.WAV".
std::string lowercase_extension(const std::filesystem::path& path);

}  // namespace ocd
