// The means and deviations by which features are normalised.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "host/data/feature_set.hpp"
#include "host/data/manifest.hpp"

namespace ocd {

/// A feature x is normalised to (x - mean) * inverse_deviation.
struct FeatureStatistics {
  std::vector<float> mean;               ///< [bins]
  std::vector<float> inverse_deviation;  ///< [bins], and 1 for a bin that does not vary.
};

/// Over all the frames of the set. With no frames, normalising changes nothing.
FeatureStatistics feature_statistics(const FeatureSet& features);

/// The frames over which a statistic is taken. An utterance with no speaker is its own speaker.
enum class Scope : std::uint8_t { global, speaker, utterance };

struct NormalisationOptions {
  Scope mean = Scope::global;
  Scope deviation = Scope::global;  ///< About the mean of its own scope, whatever `mean` is.
};

/// The statistics of each utterance of a set. It keeps no reference to its arguments.
///
/// Where a speaker's or an utterance's bin has under a tenth of the global deviation, as it does in
/// a single frame, the global deviation is used. With no frames, so is the global mean.
class Normaliser {
 public:
  /// `utterances` gives the speakers, so it may be empty unless a scope is `speaker`.
  Normaliser(const NormalisationOptions& options, const FeatureSet& features,
             const std::vector<Utterance>& utterances, const FeatureStatistics& global);

  /// Fills mean[bins] and inverse_deviation[bins]. Threads may share a normaliser.
  void write(std::size_t utterance, float* mean, float* inverse_deviation) const;

 private:
  /// One statistic, held once for each group of utterances that share it.
  struct Table {
    std::vector<std::size_t> group_of;       ///< [utterances]
    std::vector<std::vector<float>> values;  ///< [groups][bins]
  };

  Table means_;
  Table inverse_deviations_;
};

}  // namespace ocd
