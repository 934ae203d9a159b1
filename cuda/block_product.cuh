// A block multiplies one matrix by up to 8 vectors, again and again, on the tensor cores.
//
// The matrix is cut into tiles of 16 rows and chunks of 32 columns. A warp's job is one tile over a
// *split* of the chunks. It leaves partial sums in shared memory, and after a barrier any thread
// may add them up. The order of the columns inside an `mma` is free, so a lane takes 8 neighbouring
// ones and reads its part of a vector in one load.
//
// These run on a chain of latencies, where a branch costs more than a load. So shared memory starts
// as zeros, and whatever may lie outside a shape is read all the same.
#pragma once

#include "cuda/ptx.cuh"
#include "cuda/shared_pool.cuh"
#include "cuda/teams.cuh"

namespace ocd::cuda {

constexpr int kProductWarps = 16;
constexpr int kProductThreads = kProductWarps * kWarp;
constexpr int kChunk = 32;

/// A sum of up to four parts, which different warps write.
struct alignas(16) Parts {
  static constexpr int kMax = 4;

  float of[kMax];

  __device__ float sum() const {
    const float4 all = *reinterpret_cast<const float4*>(of);
    return (all.x + all.y) + (all.z + all.w);
  }
};

/// Vectors of bf16 in shared memory. They are 0 past their width, up to a multiple of `padding`.
struct Vectors {
  Shared<Bf16> values;
  int count = 0;
  int width = 0;
  /// An odd number of chunks, so that reads never conflict, with room for a product that starts
  /// partway along to read whole grains.
  int pitch = 0;

  Vectors(SharedLayout& layout, int vectors, Index elements, int padding = 2 * kChunk)
      : count(vectors),
        width(static_cast<int>(elements)),
        pitch(static_cast<int>(ops::round_up(elements, padding)) + 3 * kChunk) {
    values = layout.take<Bf16>(Index{count} * pitch);
  }

  __device__ Bf16* at(int vector, int element) const { return &values[vector * pitch + element]; }
};

/// A lane's share of one tile and chunk: the A operands of two `mma`s.
struct Fragment {
  Pair operands[2][4];

  /// The lane's columns 2 k and 2 k + 1, in its row or in the one 8 below.
  __device__ Pair& pair(int below, int k) { return operands[k / 2][k % 2 * 2 + below]; }
};

/// Where one row of a matrix starts in global memory, and how many of its columns are not 0.
struct Line {
  const Bf16* start = nullptr;
  int columns = 0;
};

/// A matrix whose rows are dense and aligned to 16 bytes. `line(row)` finds one.
template <class FindLine>
struct ByRows {
  FindLine line;

  static constexpr bool kTransposes = false;

  static __device__ int first_row() { return lane_index() / 4; }

  __device__ void read(Fragment& fragment, int below, const Line& row, int chunk) const {
    const int column = kChunk * chunk + lane_index() % 4 * 8;
    const uint4 bits =
        column < row.columns ? *reinterpret_cast<const uint4*>(row.start + column) : uint4{};
    fragment.pair(below, 0) = bits.x;
    fragment.pair(below, 1) = bits.y;
    fragment.pair(below, 2) = bits.z;
    fragment.pair(below, 3) = bits.w;
  }
};

/// A matrix in which each even row lies beside the next in memory. `offset(column)` leads along a
/// row.
template <class FindLine, class Offset>
struct ByColumns {
  FindLine line;
  Offset offset;

  static constexpr bool kTransposes = true;

  static __device__ int first_row() { return lane_index() % 4 * 2; }

  __device__ void read(Fragment& fragment, int below, const Line& row, int chunk) const {
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const int column = kChunk * chunk + lane_index() / 8 * 8 + 2 * k + lane_index() / 4 % 2;
      fragment.pair(below, k) =
          column < row.columns ? *reinterpret_cast<const Pair*>(row.start + offset(column)) : 0;
    }
  }
};

template <class FindLine>
__device__ ByRows<FindLine> by_rows(FindLine line) {
  return {line};
}

template <class FindLine, class Offset>
__device__ ByColumns<FindLine, Offset> by_columns(FindLine line, Offset offset) {
  return {line, offset};
}

/// How the warps divide a product, wherever its matrix lives.
class ProductPlan {
 protected:
  /// A lane's row of a tile, and the one 8 below.
  struct Lines {
    Line of[2];
  };

  /// A split is a multiple of `grain` chunks, and no smaller than keeps the warps busy.
  ProductPlan(Index rows, const Vectors& input, int grain)
      : input_(input),
        rows_(static_cast<int>(rows)),
        tiles_(ops::ceil_div(rows, 16)),
        chunks_(static_cast<int>(ops::round_up(input.width, Index{grain} * kChunk) / kChunk)),
        split_chunks_(static_cast<int>(ops::round_up(
            ops::ceil_div(chunks_, ops::clamp(kProductWarps / tiles_, 1, Parts::kMax)), grain))),
        jobs_(tiles_ * static_cast<int>(ops::ceil_div(chunks_, split_chunks_))) {}

  template <class Source>
  __device__ Lines find_lines(int tile, const Source& source) const {
    const auto line = [&](int row) { return row < rows_ ? source.line(row) : Line{}; };
    const int row = 16 * tile + source.first_row();
    return {{line(row), line(row + 8)}};
  }

  /// Reads `Count` chunks of a tile. All the loads are issued before any is used.
  template <int Count, class Source>
  static __device__ void gather(Fragment (&fragments)[Count], const Lines& lines, int first_chunk,
                                const Source& source) {
#pragma unroll
    for (int k = 0; k < 2 * Count; ++k) {
      source.read(fragments[k / 2], k % 2, lines.of[k % 2], first_chunk + k / 2);
    }
    if constexpr (Source::kTransposes) {
#pragma unroll
      for (int k = 0; k < 8 * Count; ++k) {
        Pair& pair = fragments[k / 8].operands[k / 4 % 2][k % 4];
        pair = transpose(pair);
      }
    }
  }

  /// The lane's part of a chunk of its vector. A lane with no vector reads the last, to no effect.
  __device__ const uint4* lane_input(int chunk) const {
    const int vector = ops::min(lane_index() / 4, input_.count - 1);
    return reinterpret_cast<const uint4*>(input_.at(vector, kChunk * chunk)) + lane_index() % 4;
  }

  static __device__ void accumulate(float (&sums)[2][4], const Fragment& fragment, uint4 input) {
    mma(sums[0], fragment.operands[0], input.x, input.y);
    mma(sums[1], fragment.operands[1], input.z, input.w);
  }

  /// Calls f(vector * pitch + row, sum) for each of the lane's sums.
  template <class F>
  __device__ void for_each_sum(int tile, int pitch, const float (&sums)[2][4], const F& f) const {
    const int vector = lane_index() % 4 * 2;
    const int first = vector * pitch + 16 * tile + lane_index() / 4;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (vector + k % 2 < input_.count) {
        f(first + k % 2 * pitch + k / 2 * 8, sums[0][k] + sums[1][k]);
      }
    }
  }

  Vectors input_;
  int rows_;
  Divisor tiles_;
  int chunks_;
  int split_chunks_;
  int jobs_;
};

/// A product that loads its matrix once.
class OnChipProduct : public ProductPlan {
 public:
  static Index streamed_chunks() { return 0; }

  /// One entry of the product.
  __device__ float result(int vector, int row) const {
    return partials_[vector * pitch_ + row].sum();
  }

 protected:
  OnChipProduct(SharedLayout& layout, Index rows, const Vectors& input, int grain)
      : ProductPlan(rows, input, grain),
        pitch_(tiles_ * 16),
        partials_(layout.take<Parts>(Index{input.count} * pitch_)) {}

  /// Lanes with different vectors put a split in different parts, and so in different banks. An
  /// exclusive or keeps the pairs that `Parts::sum` adds first, so the sum has the same bits.
  __device__ void store(int tile, int split, const float (&sums)[2][4]) const {
    const int part = split ^ (lane_index() % Parts::kMax);
    for_each_sum(tile, pitch_, sums, [&](int at, float sum) { partials_[at].of[part] = sum; });
  }

 private:
  int pitch_;
  Shared<Parts> partials_;
};

/// Keeps its matrix in shared memory.
class SharedProduct : public OnChipProduct {
 public:
  SharedProduct(SharedLayout& layout, Index rows, const Vectors& input)
      : OnChipProduct(layout, rows, input, kGrain),
        matrix_(layout.take<uint4>(Index{2} * kWarp * tiles_ * chunks_)) {}

  /// A barrier must follow before the first `multiply`.
  template <class Source>
  __device__ void load(int warp, const Source& source) const {
    for (int index = warp; index < tiles_ * chunks_ / kGrain; index += kProductWarps) {
      const auto [grain, tile] = tiles_.divide(index);
      Fragment fragments[kGrain];
      gather(fragments, find_lines(tile, source), kGrain * grain, source);
      for (int k = 0; k < 2 * kGrain; ++k) {
        const auto& [a0, a1, a2, a3] = fragments[k / 2].operands[k % 2];
        lane_slots(tile, kGrain * grain)[k * kWarp] = {a0, a1, a2, a3};
      }
    }
  }

  __device__ void multiply(int warp) const {
#pragma unroll 1
    for (int job = warp; job < jobs_; job += kProductWarps) {
      const auto [split, tile] = tiles_.divide(job);
      const int first = split * split_chunks_;
      const uint4* slots = lane_slots(tile, first);
      const uint4* input = lane_input(first);
      float sums[2][4] = {};
#pragma unroll 1
      for (int left = ops::min(split_chunks_, chunks_ - first); left > 0; left -= kGrain) {
#pragma unroll
        for (int k = 0; k < kGrain; ++k, slots += 2 * kWarp, input += kChunk / 8) {
          const uint4 low = slots[0];
          const uint4 high = slots[kWarp];
          accumulate(sums, {{{low.x, low.y, low.z, low.w}, {high.x, high.y, high.z, high.w}}},
                     *input);
        }
      }
      store(tile, split, sums);
    }
  }

 private:
  static constexpr int kGrain = 2;

  __device__ uint4* lane_slots(int tile, int chunk) const {
    return &matrix_[(tile * chunks_ + chunk) * 2 * kWarp + lane_index()];
  }

  Shared<uint4> matrix_;
};

/// Keeps its matrix in 64 registers a thread, one job to a warp.
class RegisterProduct : public OnChipProduct {
 public:
  static constexpr int kChunks = 8;
  static constexpr int kPadding = kChunks * kChunk;  ///< That its input needs.
  using Matrix = Fragment[kChunks];

  RegisterProduct(SharedLayout& layout, Index rows, const Vectors& input)
      : OnChipProduct(layout, rows, input, kChunks) {}

  bool fits() const { return jobs_ <= kProductWarps && split_chunks_ == kChunks; }

  template <class Source>
  __device__ void load(int warp, Matrix& matrix, const Source& source) const {
    const auto [split, tile] = tiles_.divide(warp);
    gather(matrix, find_lines(tile, source), split * kChunks, source);
  }

  __device__ void multiply(int warp, const Matrix& matrix) const {
    if (warp < jobs_) {
      const auto [split, tile] = tiles_.divide(warp);
      const uint4* const input = lane_input(split * kChunks);
      float sums[2][4] = {};
#pragma unroll
      for (int k = 0; k < kChunks; ++k) {
        accumulate(sums, matrix[k], input[k * kChunk / 8]);
      }
      store(tile, split, sums);
    }
  }
};

}  // namespace ocd::cuda
