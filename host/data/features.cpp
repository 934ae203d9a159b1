#include "host/data/features.hpp"

#include "host/common/origin.hpp"
#include "host/data/audio.hpp"

namespace ocd {

FeatureSet compute_features(const std::vector<Utterance>& utterances, const FeatureOptions& options,
                            const ProgressCallback& progress) {
  const Filterbank filterbank(options);
  std::vector<std::vector<float>> features(utterances.size());
  const auto job = [&](std::size_t i) {
    const Utterance& utterance = utterances[i];
    features[i] = filterbank(with_origin(utterance.origin, [&] {
      return read_audio(utterance.audio, options.sample_rate,
                        {utterance.offset, utterance.duration});
    }));
  };
  run_jobs(utterances.size(), job, progress);
  return {options.mel_bins, std::move(features)};
}

}  // namespace ocd
