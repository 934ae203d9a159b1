// A batch of utterances, laid out the same way in the host's staging memory and on the device, so
// that one copy moves it.
#pragma once

#include <span>
#include <vector>

#include "host/data/normalisation.hpp"
#include "host/models/recogniser.hpp"

namespace ocd {

/// What batches are drawn from.
struct Examples {
  const FeatureSet& features;
  Normaliser normaliser;
  std::vector<std::vector<Token>> references;  ///< Empty when there are none to learn from.
  std::vector<Index> caps;                     ///< The most steps that each may take.
};

struct BatchShape {
  Index size = 0;
  Index frames = 0;
  Index bins = 0;
  Index reference_length = 0;
  int copies = 1;  ///< The rows that each example has, where a learner rolls it in several times.

  /// The least shape, as the device pads it, that holds the chosen examples.
  static BatchShape of(const Device& device, const Examples& examples, std::span<const int> chosen);
};

class Batch {
 public:
  /// Takes its memory from the start of an arena.
  Batch(ops::Arena& arena, const BatchShape& shape);

  /// Copies the chosen examples in, after the device's earlier work.
  void feed(Device& device, const Examples& examples, std::span<const int> chosen,
            const ops::Update& values = {}) const;

  std::size_t bytes() const { return bytes_; }

  Speech speech() const { return {frames, frame_counts, statistics}; }

  /// One entry for each example, of an array that has one for each row.
  template <class T, int Rank>
  View<T, Rank> of_examples(const View<T, Rank>& rows) const {
    return ops::every(rows, shape_.copies);
  }

  View<ops::Update, 1> update;
  // For each row:
  View<std::int32_t, 1> indices;
  View<std::int32_t, 1> caps;
  View<std::int32_t, 1> reference_lengths;
  View<Token, 2> references;
  // and for each example, as in Speech:
  View<std::int32_t, 1> frame_counts;
  View<float, 3> statistics;
  View<float, 3> frames;

 private:
  BatchShape shape_;
  std::size_t bytes_;
};

/// Which examples each update trains on: a pure function of the seed and the update's number.
///
/// An epoch shuffles the examples, sorts each pool of them by length, cuts the pools into batches
/// and shuffles those. The few that do not fill a batch sit that epoch out.
class BatchOrder {
 public:
  BatchOrder(std::vector<Index> lengths, int batch_size, std::uint32_t seed);

  /// The batch size asked for, or the number of examples if that is less.
  int batch_size() const { return batch_size_; }

  /// Updates count from 1. The span lasts until the next call.
  std::span<const int> batch(Index update);

 private:
  void plan(Index epoch);

  std::vector<Index> lengths_;
  int batch_size_;
  std::uint32_t seed_;
  Index epoch_ = -1;
  std::vector<int> examples_;
  std::vector<int> batches_;
};

}  // namespace ocd
