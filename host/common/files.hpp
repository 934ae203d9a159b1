// Whole files, in and out, and the folders that hold them.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ocd {

/// The bytes of a file or a pipe. Throws InputError if it cannot be read.
std::string read_file(const std::filesystem::path& path);

/// Replaces `path` so that, even after a crash, it holds either its old bytes or all the new ones.
/// Throws std::system_error if it cannot be written.
void write_file_atomically(const std::filesystem::path& path, std::string_view bytes);

/// The same for bytes that lie in several places, and are too many to copy.
void write_pieces_atomically(const std::filesystem::path& path,
                             std::span<const std::string_view> pieces);

/// These follow links, and are false for what cannot be looked at.
bool is_file(const std::filesystem::path& path);
bool is_folder(const std::filesystem::path& path);

/// What a folder holds, sorted, without hidden names such as the twins in archives made on macOS.
/// Throws InputError if it cannot be read.
std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder);
std::vector<std::filesystem::path> list_subfolders(const std::filesystem::path& folder);

/// ".wav" for "A.WAV".
std::string lowercase_extension(const std::filesystem::path& path);

}  // namespace ocd
