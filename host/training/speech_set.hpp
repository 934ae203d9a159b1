#pragma once

#include <filesystem>
#include <vector>

#include "host/data/features.hpp"
#include "host/training/progress.hpp"

namespace ocd {

/// Utterances with their features.
struct SpeechSet {
  std::vector<Utterance> utterances;
  FeatureSet features;

  SpeechSet(std::vector<Utterance> listed, const FeatureOptions& options, Progress& progress)
      : utterances(std::move(listed)),
        features(compute_features(utterances, options, [&](std::size_t done) {
          progress.activity("Reading audio", static_cast<Index>(done), std::ssize(utterances));
        })) {}
};

/// A manifest in which every utterance has a text.
inline std::vector<Utterance> read_transcribed(const std::filesystem::path& manifest) {
  std::vector<Utterance> utterances = read_manifest(manifest);
  require_transcripts(utterances);
  return utterances;
}

}  // namespace ocd
