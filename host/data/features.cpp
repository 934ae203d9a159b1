#include "host/data/features.hpp"

#include <algorithm>
#include <cmath>

#include "host/common/origin.hpp"
#include "host/data/audio.hpp"

namespace ocd {
namespace {

/// A bin that varies less than this holds only the floor, and scaling it up would amplify rounding.
constexpr double kMinVariance = 1e-4;

}  // namespace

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

FeatureStatistics feature_statistics(const FeatureSet& features) {
  const int bins = features.bins();
  std::vector<double> sums(bins);
  std::vector<double> squares(bins);
  std::int64_t frames = 0;
  for (std::size_t utterance = 0; utterance < features.size(); ++utterance) {
    const std::span<const float> values = features[utterance];
    for (std::size_t start = 0; start < values.size(); start += bins) {
      for (int bin = 0; bin < bins; ++bin) {
        const double value = values[start + bin];
        sums[bin] += value;
        squares[bin] += value * value;
      }
    }
    frames += features.frames(utterance);
  }

  FeatureStatistics statistics;
  const auto count = static_cast<double>(std::max<std::int64_t>(frames, 1));
  for (int bin = 0; bin < bins; ++bin) {
    const double mean = sums[bin] / count;
    const double variance = squares[bin] / count - mean * mean;
    statistics.mean.push_back(static_cast<float>(mean));
    statistics.inverse_deviation.push_back(
        variance > kMinVariance ? static_cast<float>(1 / std::sqrt(variance)) : 1);
  }
  return statistics;
}

}  // namespace ocd
