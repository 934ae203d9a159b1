// The features of a set of utterances, in a memory-mapped file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "host/common/jobs.hpp"
#include "host/data/descriptor.hpp"

namespace ocd {

/// Copies share the file, and threads may share a set. A failure of the file is a
/// std::system_error.
class FeatureSet {
 public:
  /// What a file holds.
  struct Contents {
    std::size_t utterances = 0;
    int bins = 0;
    std::uint64_t key = 0;  ///< A hash of all that the values depend on.
  };

  /// Gives the [frames, bins] of an utterance. It is called from many threads at once.
  using Source = std::function<std::vector<float>(std::size_t utterance)>;

  FeatureSet() = default;

  /// In memory, from the [frames, bins] of each utterance.
  FeatureSet(int bins, const std::vector<std::vector<float>>& utterances);

  /// Fills an empty file, holding one utterance a thread in memory.
  static FeatureSet write(const Descriptor& file, const Contents& contents, const Source& source,
                          const ProgressCallback& progress = {});

  /// Nothing, unless write() finished the file with the same contents.
  static std::optional<FeatureSet> read(const Descriptor& file, const Contents& contents);

  std::size_t size() const { return extents_.size(); }
  int bins() const { return bins_; }

  /// 0 for audio that is shorter than a window.
  std::int64_t frames(std::size_t utterance) const { return extents_[utterance].frames; }

  /// Fills out[frames, bins] with the features, not normalised, and leaves no page resident.
  void copy(std::size_t utterance, float* out) const;

  /// Has the system start to read an utterance from disk, and does not wait for it.
  void prefetch(std::size_t utterance) const;

  /// The features in place. What is read stays resident, so a large set needs copy().
  std::span<const float> operator[](std::size_t utterance) const;

  /// [2, bins]: the sums over the frames, then the sums of squares. No frame is read.
  std::vector<double> sums(std::size_t utterance) const;

 private:
  struct Extent {
    std::int64_t offset;  ///< In bytes.
    std::int64_t frames;
  };
  struct Layout;
  class Mapping;

  FeatureSet(const Descriptor& file, int bins, std::vector<Extent> extents);

  int bins_ = 0;
  std::vector<Extent> extents_;
  std::shared_ptr<const Mapping> mapping_;
};

}  // namespace ocd
