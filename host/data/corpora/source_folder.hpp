// Finds the parts of a corpus, however it was unpacked.
#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

namespace ocd {

/// The absolute path of `source` if it `is_corpus`, or else of the one folder that is, at most two
/// levels below. If there is none or several, it throws InputError, which names the `contents`.
std::filesystem::path find_corpus_folder(
    const std::filesystem::path& source,
    const std::function<bool(const std::filesystem::path& folder)>& is_corpus,
    std::string_view contents);

/// `stem` with the first of .flac, .wav, .sph and .raw that exists, or else with the first.
std::filesystem::path find_audio_file(const std::filesystem::path& stem);

}  // namespace ocd
