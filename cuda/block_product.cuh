// A block multiplies one matrix by up to 8 vectors, again and again, on the tensor cores.
//
// The matrix is cut into tiles of 16 rows and chunks of 32 columns. A warp's job is one tile over a
// *split* of the chunks. It leaves partial sums in shared memory, and after a barrier any thread
// may add them up. The order of the columns inside an `mma` is free, so a lane takes 8 neighbouring
// ones and reads its part of a vector in one load.
#pragma once

#include "cuda/ptx.cuh"
#include "cuda/shared_pool.cuh"
#include "cuda/teams.cuh"

namespace ocd::cuda {

constexpr int kProductWarps = 16;
constexpr int kProductThreads = kProductWarps * kWarp;

/// Vectors of bf16 in shared memory. They are 0 past their width, up to a whole chunk.
struct Vectors {
  Shared<Bf16> values;
  int count = 0;
  int width = 0;
  int pitch =
      0;  ///< Half a line of banks more than a multiple of one, so that reads never conflict.

  Vectors() = default;
  Vectors(SharedLayout& layout, int vectors, Index elements)
      : count(vectors),
        width(static_cast<int>(elements)),
        pitch(static_cast<int>(ops::round_up(elements, 64)) + 32) {
    values = layout.take<Bf16>(Index{count} * pitch);
  }

  __device__ Bf16* at(int vector, int element) const { return &values[vector * pitch + element]; }
};

/// A lane's share of one tile and chunk: the A operands of two `mma`s.
struct Fragment {
  Pair operands[2][4];
};

class ProductPlan {
 public:
  static constexpr int kMaxSplits = 4;

  ProductPlan() = default;
  ProductPlan(SharedLayout& layout, Index rows, const Vectors& input)
      : input_(input),
        rows_(static_cast<int>(rows)),
        tiles_(ops::ceil_div(rows, 16)),
        chunks_(static_cast<int>(ops::ceil_div(input.width, 32))),
        split_chunks_(static_cast<int>(
            ops::ceil_div(chunks_, ops::clamp(kProductWarps / tiles_, 1, kMaxSplits)))),
        splits_(static_cast<int>(ops::ceil_div(chunks_, split_chunks_))),
        pitch_(tiles_ * 16 + 4),
        partials_(layout.take<float>(Index{splits_} * input.count * pitch_)) {}

  /// One entry of the product.
  __device__ float result(int vector, int row) const {
    float sum = 0;
#pragma unroll
    for (int split = 0; split < kMaxSplits; ++split) {
      sum += split < splits_ ? partials_[(split * input_.count + vector) * pitch_ + row] : 0;
    }
    return sum;
  }

 protected:
  struct Job {
    int tile;
    int split;
    int first_chunk;
    int chunks;
  };

  OCD_HOST_DEVICE int jobs() const { return tiles_ * splits_; }

  __device__ Job job(int index) const {
    const auto [split, tile] = tiles_.divide(index);
    const int first = split * split_chunks_;
    return {tile, split, first, ops::min(split_chunks_, chunks_ - first)};
  }

  /// `element(row, column)` gives the matrix, and is asked only inside it.
  template <class Element>
  __device__ Fragment gather(int tile, int chunk, const Element& element) const {
    Fragment fragment{};
#pragma unroll
    for (int k = 0; k < 16; ++k) {
      const int row = 16 * tile + lane_index() / 4 + k / 8 * 8;
      const int column = 32 * chunk + lane_index() % 4 * 8 + k % 8;
      const Pair bits = row < rows_ && column < input_.width ? element(row, column) : 0;
      fragment.operands[k % 8 / 4][k % 4 / 2 * 2 + k / 8] |= bits << k % 2 * 16;
    }
    return fragment;
  }

  __device__ void accumulate(float (&sums)[2][4], const Fragment& fragment, int chunk) const {
    const int vector = lane_index() / 4;
    uint4 x{};
    if (vector < input_.count) {
      x = *reinterpret_cast<const uint4*>(input_.at(vector, 32 * chunk + lane_index() % 4 * 8));
    }
    mma(sums[0], fragment.operands[0], x.x, x.y);
    mma(sums[1], fragment.operands[1], x.z, x.w);
  }

  __device__ void store(const Job& job, const float (&sums)[2][4]) const {
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (const int vector = lane_index() % 4 * 2 + k % 2; vector < input_.count) {
        const int row = 16 * job.tile + lane_index() / 4 + k / 2 * 8;
        partials_[(job.split * input_.count + vector) * pitch_ + row] = sums[0][k] + sums[1][k];
      }
    }
  }

  Vectors input_;
  int rows_ = 0;
  Divisor tiles_;
  int chunks_ = 0;
  int split_chunks_ = 0;
  int splits_ = 0;
  int pitch_ = 0;
  Shared<float> partials_;
};

/// Keeps its matrix in shared memory.
class SharedProduct : public ProductPlan {
 public:
  SharedProduct() = default;
  SharedProduct(SharedLayout& layout, Index rows, const Vectors& input)
      : ProductPlan(layout, rows, input),
        matrix_(layout.take<uint4>(Index{2} * kWarp * tiles_ * chunks_)) {}

  /// A barrier must follow before the first `multiply`.
  template <class Element>
  __device__ void load(const Element& element) const {
    for (int index = warp_index(); index < tiles_ * chunks_; index += kProductWarps) {
      const auto [chunk, tile] = tiles_.divide(index);
      const auto [operands] = gather(tile, chunk, element);
      for (int half = 0; half < 2; ++half) {
        *slot(tile, chunk, half) = {operands[half][0], operands[half][1], operands[half][2],
                                    operands[half][3]};
      }
    }
  }

  __device__ void multiply() const {
    for (int index = warp_index(); index < jobs(); index += kProductWarps) {
      const Job mine = job(index);
      float sums[2][4] = {};
#pragma unroll 2
      for (int chunk = mine.first_chunk; chunk < mine.first_chunk + mine.chunks; ++chunk) {
        const uint4 low = *slot(mine.tile, chunk, 0);
        const uint4 high = *slot(mine.tile, chunk, 1);
        accumulate(sums, {{{low.x, low.y, low.z, low.w}, {high.x, high.y, high.z, high.w}}}, chunk);
      }
      store(mine, sums);
    }
  }

 private:
  __device__ uint4* slot(int tile, int chunk, int half) const {
    return &matrix_[((tile * chunks_ + chunk) * 2 + half) * kWarp + lane_index()];
  }

  Shared<uint4> matrix_;
};

/// Keeps its matrix in 64 registers a thread, one job to a warp.
class RegisterProduct : public ProductPlan {
 public:
  static constexpr int kChunks = 8;
  using Matrix = Fragment[kChunks];

  using ProductPlan::ProductPlan;

  bool fits() const { return jobs() <= kProductWarps && split_chunks_ <= kChunks; }

  template <class Element>
  __device__ void load(Matrix& matrix, const Element& element) const {
    const Job mine = job(warp_index());
#pragma unroll
    for (int k = 0; k < kChunks; ++k) {
      matrix[k] = k < mine.chunks ? gather(mine.tile, mine.first_chunk + k, element) : Fragment{};
    }
  }

  __device__ void multiply(const Matrix& matrix) const {
    if (warp_index() >= jobs()) {
      return;
    }
    const Job mine = job(warp_index());
    float sums[2][4] = {};
#pragma unroll
    for (int k = 0; k < kChunks; ++k) {
      // Spare fragments are 0. Multiplying them by any chunk is quicker than branching round them.
      accumulate(sums, matrix[k], ops::min(mine.first_chunk + k, chunks_ - 1));
    }
    store(mine, sums);
  }
};

}  // namespace ocd::cuda
