// A block's product with a matrix that is too large to keep on the chip.
#pragma once

#include <type_traits>

#include "cuda/block_product.cuh"

namespace ocd::cuda {

/// Reads its matrix from global memory each time, straight into the tensor cores' operands. Nothing
/// may write the matrix while the kernel runs, so these reads need no fence.
class StreamedProduct : public ProductPlan {
 public:
  StreamedProduct(SharedLayout& layout, Index rows, const Vectors& input)
      : ProductPlan(rows, input, kGrain),
        splits_(jobs_ / tiles_),
        pitch_(tiles_ * 16 + 4),
        partials_(layout.take<float>(Index{splits_} * input.count * pitch_)) {}

  static bool fits() { return true; }
  Index streamed_chunks() const { return Index{tiles_} * chunks_; }

  template <class Source>
  __device__ void multiply(int warp, const Source& source) const {
#pragma unroll 1
    for (int job = warp; job < jobs_; job += kProductWarps) {
      const auto [split, tile] = tiles_.divide(job);
      const Lines lines = find_lines(tile, source);
      // A short sequence's values end before their padding does.
      const int columns =
          __reduce_max_sync(kAllLanes, ops::max(lines.of[0].columns, lines.of[1].columns));
      const int end = ops::min((split + 1) * split_chunks_, (columns + kChunk - 1) / kChunk);
      float sums[2][4] = {};
#pragma unroll 1
      for (int chunk = split * split_chunks_; chunk < end; chunk += kGrain) {
        Fragment fragments[kGrain];
        gather(fragments, lines, chunk, source);
#pragma unroll
        for (int k = 0; k < kGrain; ++k) {
          accumulate(sums, fragments[k], lane_input(chunk)[k * kChunk / 8]);
        }
      }
      for_each_sum(tile, pitch_, sums, [&, first = split * layer()](int at, float sum) {
        partials_[first + at] = sum;
      });
    }
  }

  /// One entry of the product.
  __device__ float result(int vector, int row) const {
    float sum = 0;
#pragma unroll
    for (int split = 0; split < Parts::kMax; ++split) {
      sum += split < splits_ ? partials_[split * layer() + vector * pitch_ + row] : 0;
    }
    return sum;
  }

 private:
  /// The chunks that a warp has in flight: 64 KiB for the block. Any `Vectors` have room for them.
  static constexpr int kGrain = 4;

  __device__ int layer() const { return input_.count * pitch_; }

  int splits_;
  int pitch_;  ///< Spreads a tile's 8 rows and 4 even vectors over all the banks.
  /// [splits, vectors, rows]. A tall matrix has one split, so `Parts` would be mostly padding.
  Shared<float> partials_;
};

/// Where a kernel has its large matrices.
enum class Storage : std::uint8_t { on_chip, streamed };

template <Storage Where, class OnChip>
using ProductIn = std::conditional_t<Where == Storage::streamed, StreamedProduct, OnChip>;

}  // namespace ocd::cuda
