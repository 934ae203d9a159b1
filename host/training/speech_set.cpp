#include "host/training/speech_set.hpp"

#include "host/data/feature_cache.hpp"
#include "host/training/progress.hpp"

namespace ocd {
namespace {

ProgressCallback reading(Progress& progress, const std::vector<Utterance>& utterances) {
  return [&progress, total = std::ssize(utterances)](std::size_t done) {
    progress.activity("Reading audio", static_cast<Index>(done), total);
  };
}

}  // namespace

SpeechSet SpeechSet::of(std::vector<Utterance> utterances, const FeatureOptions& options,
                        Progress& progress) {
  FeatureSet features = compute_features(utterances, options, reading(progress, utterances));
  return {std::move(utterances), std::move(features)};
}

SpeechSet SpeechSet::cached(const std::filesystem::path& manifest,
                            std::vector<Utterance> utterances, const FeatureOptions& options,
                            Progress& progress) {
  FeatureSet features =
      cached_features(manifest, utterances, options, reading(progress, utterances));
  return {std::move(utterances), std::move(features)};
}

std::vector<std::string> SpeechSet::texts() const {
  std::vector<std::string> all;
  all.reserve(utterances.size());
  for (const Utterance& utterance : utterances) {
    all.push_back(utterance.text.value_or(""));
  }
  return all;
}

std::vector<Utterance> read_transcribed(const std::filesystem::path& manifest) {
  std::vector<Utterance> utterances = read_manifest(manifest);
  require_transcripts(utterances);
  return utterances;
}

}  // namespace ocd
