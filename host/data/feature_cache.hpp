// Features that are computed once and kept on disk.
#pragma once

#include <filesystem>
#include <vector>

#include "host/data/features.hpp"

namespace ocd {

/// As compute_features(), but from the one file that is kept for this manifest and these options,
/// in $OCD_CACHE_DIR, else $XDG_CACHE_HOME/ocd, else ~/.cache/ocd.
///
/// The file is built, and `progress` called, only if it is missing or cut short, or if a segment
/// or the path, size or time of an audio file or archive has changed. A process waits for another
/// that is building the same file. Throws std::runtime_error if the folder cannot take it.
FeatureSet cached_features(const std::filesystem::path& manifest,
                           const std::vector<Utterance>& utterances, const FeatureOptions& options,
                           const ProgressCallback& progress = {});

}  // namespace ocd
