#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "host/data/features.hpp"

namespace ocd {

class Progress;

/// Utterances with their features.
struct SpeechSet {
  std::vector<Utterance> utterances;
  FeatureSet features;

  /// Leaves nothing on disk.
  static SpeechSet of(std::vector<Utterance> utterances, const FeatureOptions& options,
                      Progress& progress);

  /// The utterances of `manifest`, with features from its cache.
  static SpeechSet cached(const std::filesystem::path& manifest, std::vector<Utterance> utterances,
                          const FeatureOptions& options, Progress& progress);

  std::vector<std::string> texts() const;
};

/// A manifest in which every utterance has a text.
std::vector<Utterance> read_transcribed(const std::filesystem::path& manifest);

}  // namespace ocd
