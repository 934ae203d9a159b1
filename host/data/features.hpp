// The acoustic features of a set of utterances.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "host/common/jobs.hpp"
#include "host/data/filterbank.hpp"
#include "host/data/manifest.hpp"

namespace ocd {

class FeatureSet {
 public:
  FeatureSet() = default;
  FeatureSet(int bins, std::vector<std::vector<float>> utterances)
      : bins_(bins), utterances_(std::move(utterances)) {}

  std::size_t size() const { return utterances_.size(); }
  int bins() const { return bins_; }

  /// 0 for audio that is shorter than a window.
  std::int64_t frames(std::size_t utterance) const {
    return std::ssize((*this)[utterance]) / bins_;
  }

  /// [frames, bins] log-mel energies, not normalised.
  std::span<const float> operator[](std::size_t utterance) const { return utterances_[utterance]; }

 private:
  int bins_ = 0;
  std::vector<std::vector<float>> utterances_;
};

/// Reads and analyses the utterances in parallel, into memory. If some are bad, the InputError is
/// that of the first, and opens with its origin.
FeatureSet compute_features(const std::vector<Utterance>& utterances, const FeatureOptions& options,
                            const ProgressCallback& progress = {});

}  // namespace ocd
