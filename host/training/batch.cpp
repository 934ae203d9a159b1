#include "host/training/batch.hpp"

#include <algorithm>
#include <numeric>

namespace ocd {
namespace {

constexpr Index kPoolBatches = 32;

/// 0, 1, 2 and so on, in an order that is the same with any standard library.
void permute(std::vector<int>& items, const ops::Random& random) {
  std::iota(items.begin(), items.end(), 0);
  for (Index i = std::ssize(items) - 1; i > 0; --i) {
    std::swap(items[i], items[ops::to_below(random(i).words[0], i + 1)]);
  }
}

}  // namespace

BatchShape BatchShape::of(const Device& device, const Examples& examples,
                          std::span<const int> chosen) {
  Index frames = 0;
  Index length = 0;
  for (const int example : chosen) {
    frames = std::max(frames, examples.features.frames(example));
    if (!examples.references.empty()) {
      length = std::max(length, std::ssize(examples.references[example]));
    }
  }
  return {std::ssize(chosen), device.padded(frames), examples.features.bins(),
          device.padded(length)};
}

Batch::Batch(ops::Arena& arena, const BatchShape& shape)
    : update(arena.take<ops::Update>({1})),
      indices(arena.take<std::int32_t>({shape.size * shape.copies})),
      caps(arena.take<std::int32_t>(indices.shape)),
      reference_lengths(arena.take<std::int32_t>(indices.shape)),
      references(arena.take<Token>({indices.size(), shape.reference_length})),
      frame_counts(arena.take<std::int32_t>({shape.size})),
      statistics(arena.take<float>({shape.size, 2, shape.bins})),
      frames(arena.take<float>({shape.size, shape.frames, shape.bins})),
      shape_(shape),
      bytes_(arena.used()) {}

void Batch::feed(Device& device, const Examples& examples, std::span<const int> chosen,
                 const ops::Update& values) const {
  device.feed({update.data, bytes_}, [&](Bytes staging) {
    ops::Arena arena(staging, "staging");
    const Batch host(arena, shape_);
    host.update[0] = values;
    for (Index row = 0; row < indices.size(); ++row) {
      const int example = chosen[row / shape_.copies];
      const auto reference =
          examples.references.empty() ? std::span<const Token>{} : examples.references[example];
      host.indices[row] = example;
      host.caps[row] = static_cast<int>(examples.caps[example]);
      host.reference_lengths[row] = static_cast<int>(reference.size());
      std::ranges::copy(reference, host.references[row].data);
    }
    for (Index place = 0; const int example : chosen) {
      host.frame_counts[place] = static_cast<int>(examples.features.frames(example));
      examples.normaliser.write(example, host.statistics[place][0].data,
                                host.statistics[place][1].data);
      examples.features.copy(example, host.frames[place++].data);
    }
  });
}

BatchOrder::BatchOrder(std::vector<Index> lengths, int batch_size, std::uint32_t seed)
    : lengths_(std::move(lengths)),
      batch_size_(static_cast<int>(std::min<Index>(batch_size, std::ssize(lengths_)))),
      seed_(seed),
      examples_(lengths_.size()),
      batches_(lengths_.size() / batch_size_) {}

void BatchOrder::plan(Index epoch) {
  epoch_ = epoch;
  const auto number = static_cast<std::uint32_t>(epoch);
  permute(examples_, {seed_, ops::Purpose::order, 0, number});
  permute(batches_, {seed_, ops::Purpose::order, 1, number});
  const Index used = std::ssize(batches_) * batch_size_;
  const Index pool = kPoolBatches * batch_size_;
  for (Index first = 0; first < used; first += pool) {
    std::ranges::stable_sort(std::span(examples_).subspan(first, std::min(pool, used - first)), {},
                             [&](int example) { return lengths_[example]; });
  }
}

std::span<const int> BatchOrder::batch(Index update) {
  const auto [epoch, position] = std::div(update - 1, std::ssize(batches_));
  if (epoch != epoch_) {
    plan(epoch);
  }
  return std::span(examples_).subspan(Index{batches_[position]} * batch_size_, batch_size_);
}

}  // namespace ocd
