// One Kaldi data directory: wav.scp and segments, or feats.scp; and text and utt2spk.
#pragma once

#include <filesystem>
#include <vector>

#include "host/data/corpora/corpus.hpp"
#include "host/data/corpora/write_corpus.hpp"

namespace ocd {

bool is_kaldi_directory(const std::filesystem::path& folder);

/// Reads the directory, whose path is absolute. Features are checked, but audio is not opened, and
/// no command is run: those of wav.scp are added to `commands`, unless the same is there already.
/// A relative path is looked for in the recipe's folder, the directory and the working folder.
std::vector<Utterance> read_kaldi_directory(const std::filesystem::path& directory,
                                            const PrepareOptions& options,
                                            std::vector<AudioCommand>& commands);

}  // namespace ocd
