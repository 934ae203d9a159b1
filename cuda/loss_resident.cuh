// The loss kernel that reads a row once, and keeps it in shared memory until its gradient is
// written.
#pragma once

#include "cuda/launch.cuh"
#include "cuda/ptx.cuh"
#include "cuda/teams.cuh"
#include "ops/loss.hpp"

namespace ocd::cuda {

using ops::RowSums;

constexpr int kMaxLossThreads = 512;
constexpr int kPackedThreads = 128;  ///< Of a block in which each row has a warp or less.

/// A row is cut into `blocks` parts of `vectors` 16-byte vectors, and a part has `threads` threads.
struct Spread {
  int blocks;
  int vectors;
  int threads;

  /// Whether several rows share a block.
  OCD_HOST_DEVICE bool packed() const { return threads <= kWarp; }
};

struct ResidentLoss {
  ops::LossProblem problem;
  Spread spread;
};

/// One block's part of a row. Vectors count from the 16-byte boundary at or before the row's start,
/// and read as -inf outside the row. A thread sees to vectors `rank`, `rank + threads` and so on.
template <RealType Type>
class RowPart {
  using Element = std::conditional_t<Type == RealType::bf16, std::uint16_t, std::uint32_t>;
  static constexpr int kSize = sizeof(uint4) / sizeof(Element);
  static constexpr int kShift = Type == RealType::bf16 ? 16 : 0;  ///< From an element to a float.

 public:
  __device__ RowPart(uint4* shared, const Spread& spread, int part, int rank, const void* row,
                     int width)
      : shared_(shared),
        spread_(spread),
        rank_(rank),
        width_(width),
        first_(part * spread.vectors * kSize -
               static_cast<int>(reinterpret_cast<std::uintptr_t>(row) % sizeof(uint4) /
                                sizeof(Element))) {}

  /// Starts the copies. `await_copies` ends them.
  __device__ void fetch(const void* row) const {
    const auto* const from = static_cast<const Element*>(row);
    for_each_vector([&](int vector, int first) {
      if (is_whole(first)) {
        copy_async(shared_ + vector, from + first);
        return;
      }
      // Gathered in registers first: narrow stores 16 bytes apart would share banks.
      std::uint32_t words[4] = {};
#pragma unroll
      for (int k = 0; k < kSize; ++k) {
        const std::uint32_t bits = is_inside(first + k) ? from[first + k] : 0xff800000U >> kShift;
        words[k * 4 / kSize] |= bits << k % 2 * kShift;
      }
      shared_[vector] = {words[0], words[1], words[2], words[3]};
    });
    commit_copies();
  }

  /// Folds the thread's logits with `combine`, which starts from `initial`.
  template <class Term, class Combine>
  __device__ float fold(float initial, const Term& term, Combine combine) const {
    for_each_vector([&](int vector, int /*first*/) {
      const Values logits = read(vector);
      float folded = term(logits.at[0]);
#pragma unroll
      for (int k = 1; k < kSize; ++k) {
        folded = combine(folded, term(logits.at[k]));
      }
      initial = combine(initial, folded);
    });
    return initial;
  }

  /// Writes f(logit) for each of the thread's logits.
  template <class F>
  __device__ void transform(RealPointer<Real> row, const F& f) const {
    for_each_vector([&](int vector, int first) {
      Values values = read(vector);
#pragma unroll
      for (float& value : values.at) {
        value = f(value);
      }
      if (is_whole(first)) {
        *reinterpret_cast<uint4*>(static_cast<Element*>(row.address()) + first) = values.packed();
        return;
      }
#pragma unroll
      for (int k = 0; k < kSize; ++k) {
        if (is_inside(first + k)) {
          row[first + k] = values.at[k];
        }
      }
    });
  }

  /// Calls f(token, logit) if the token lies in this part, whichever thread fetched it.
  template <class F>
  __device__ void visit(Token token, const F& f) const {
    if (const int index = token - first_; index >= 0 && index < spread_.vectors * kSize) {
      // Whole vectors are served 8 lanes at a time, so the short rows of one warp share no bank.
      const uint4 bits = shared_[index / kSize];
      const int word = index % kSize * 4 / kSize;
      const uint2 half = word < 2 ? uint2{bits.x, bits.y} : uint2{bits.z, bits.w};
      const std::uint32_t chosen = word % 2 == 0 ? half.x : half.y;
      f(token, kSize == 8 ? unpack(chosen, index % 2) : __uint_as_float(chosen));
    }
  }

 private:
  struct Values {
    float at[kSize];

    __device__ uint4 packed() const {
      const auto word = [&](int k) {
        return kSize == 8 ? pack(at[2 * k % kSize], at[(2 * k + 1) % kSize])
                          : __float_as_uint(at[k]);
      };
      return {word(0), word(1), word(2), word(3)};
    }
  };

  __device__ Values read(int vector) const {
    const uint4 bits = shared_[vector];
    const std::uint32_t words[] = {bits.x, bits.y, bits.z, bits.w};
    Values values;
#pragma unroll
    for (int k = 0; k < kSize; ++k) {
      values.at[k] = kSize == 8 ? unpack(words[k / 2], k % 2) : __uint_as_float(words[k % 4]);
    }
    return values;
  }

  template <class F>
  __device__ void for_each_vector(const F& f) const {
#pragma unroll 2
    for (int vector = rank_; vector < spread_.vectors; vector += spread_.threads) {
      f(vector, first_ + vector * kSize);
    }
  }

  __device__ bool is_inside(int token) const { return token >= 0 && token < width_; }
  __device__ bool is_whole(int first) const { return first >= 0 && first + kSize <= width_; }

  uint4* shared_;
  Spread spread_;
  int rank_;
  int width_;
  int first_;
};

/// Lower than any logit that matters, but finite, so that a part with nothing but -inf gives no
/// NaN.
constexpr float kLowestMaximum = -1e38F;

/// Adds up all but the maximum, which the lanes already share.
__device__ inline RowSums add_lanes(RowSums sums, bool soft, int lanes) {
  sums.exponentials = reduce_lanes(sums.exponentials, Sum{}, lanes);
  sums.set = reduce_lanes(sums.set, Sum{}, lanes);
  if (soft) {
    sums.legal = reduce_lanes(sums.legal, Sum{}, lanes);
    sums.legal_sum = reduce_lanes(sums.legal_sum, Sum{}, lanes);
  }
  return sums;
}

/// Merges the sums of the warps and blocks that share a row.
class RowMerger {
 public:
  /// Starts the cluster's barrier, which `merge` ends: by then every block is ready to receive.
  __device__ void open(int blocks) {
    if (blocks > 1) {
      if (threadIdx.x == 0) {
        arrived_.initialize();
        arrived_.expect(blocks * sizeof(Message));
      }
      __syncwarp();
      cluster_arrive();
    }
  }

  /// A block sends to all, itself included, and leaves only once it has heard from all. So no
  /// message is addressed to a block that has gone.
  __device__ RowSums merge(RowSums sums, int blocks, bool soft) {
    if (threadIdx.x % kWarp == 0) {
      warps_[threadIdx.x / kWarp] = sums;
    }
    __syncthreads();
    sums = merge_lanes(warps_, static_cast<int>(blockDim.x) / kWarp, soft);
    if (blocks == 1) {
      return sums;
    }
    cluster_wait();
    if (const int peer = static_cast<int>(threadIdx.x); peer < blocks) {
      const std::uint32_t slot = peer_address(&blocks_[blockIdx.x % blocks], peer);
      const std::uint32_t barrier = peer_address(&arrived_, peer);
      const auto bits = [](float value) { return __float_as_uint(value); };
      store_to_peer(slot,
                    {bits(sums.maximum), bits(sums.exponentials), bits(sums.set), bits(sums.legal)},
                    barrier);
      store_to_peer(slot + sizeof(uint4), {bits(sums.legal_sum), 0, 0, 0}, barrier);
    }
    __syncwarp();
    arrived_.wait(0);
    return merge_lanes(blocks_, blocks, soft);
  }

 private:
  struct alignas(2 * sizeof(uint4)) Message : RowSums {};

  /// Merges up to 32 parts, one from each lane, that have different maxima.
  template <class Part>
  static __device__ RowSums merge_lanes(const Part* parts, int count, bool soft) {
    const int lane = static_cast<int>(threadIdx.x) % kWarp;
    RowSums sums = lane < count ? RowSums{parts[lane]} : RowSums{kLowestMaximum};
    const float maximum = reduce_lanes(sums.maximum, Max{});
    sums.exponentials *= shifted_exp(sums.maximum, maximum);
    sums.maximum = maximum;
    return add_lanes(sums, soft, kWarp);
  }

  Message blocks_[kPortableCluster];
  RowSums warps_[kMaxLossThreads / kWarp];
  ByteBarrier arrived_;
};

/// The sums over the shares of `lanes` neighbouring lanes. `set` is the thread's own part of that
/// sum.
template <RealType Type>
__device__ RowSums sum_shares(const RowPart<Type>& part, float set, bool soft, int lanes) {
  RowSums sums{.set = set};
  sums.maximum =
      reduce_lanes(part.fold(kLowestMaximum, [](float x) { return x; }, Max{}), Max{}, lanes);
  sums.exponentials = part.fold(0, [&](float x) { return shifted_exp(x, sums.maximum); }, Sum{});
  if (soft) {
    sums.legal = part.fold(0, [](float x) { return x > -ops::kInfinity ? 1.0F : 0.0F; }, Sum{});
    sums.legal_sum = part.fold(0, [](float x) { return x > -ops::kInfinity ? x : 0.0F; }, Sum{});
  }
  return add_lanes(sums, soft, lanes);
}

// A row goes to part of a warp, a block or a cluster. Asynchronous copies bring all of it in at
// once and hold no registers, so a multiprocessor keeps several rows in flight.
//
// The row has one reduction. Every read of the logits in global memory comes before it and every
// write after, so the gradient may overwrite them. The gradient is first written as if there were
// no set. After a barrier, which orders the two writes, the targets are written again from shared
// memory.
template <RealType Type>
__global__ void __launch_bounds__(kMaxLossThreads, 2)
    softmax_kl_resident_kernel(const __grid_constant__ ResidentLoss parameters) {
  extern __shared__ uint4 row_vectors[];
  __shared__ RowMerger merger;
  const auto& [problem, spread] = parameters;
  merger.open(spread.blocks);

  const int slot = static_cast<int>(threadIdx.x) / spread.threads;
  const int rank = static_cast<int>(threadIdx.x) % spread.threads;
  const int block = static_cast<int>(blockIdx.x) % spread.blocks;
  const Index wanted = spread.packed()
                           ? Index{blockIdx.x} * (kPackedThreads / spread.threads) + slot
                           : blockIdx.x / spread.blocks;
  // Lanes past the last row stay for the shuffles, as a row with no width.
  const bool real = wanted < problem.rows();
  const Index step = real ? wanted / problem.logits.shape[1] : 0;
  const Index sequence = real ? wanted - step * problem.logits.shape[1] : 0;
  const auto logits = problem.logits[step][sequence].data;
  const RowPart<Type> part(row_vectors + slot * spread.vectors, spread, block, rank,
                           logits.address(), real ? static_cast<int>(problem.logits.shape[2]) : 0);
  part.fetch(logits.address());

  const int count = real ? problem.count(step, sequence) : 0;
  const View<const Token, 1> set = problem.targets.tokens[step][sequence];
  const ops::EndToken ending = count > 0 ? problem.end_token(step, sequence) : ops::EndToken{};
  float set_sum =
      0 * ending.logit;  // It is finite: this only makes the reduction wait for its read.
  for (int k = block * spread.threads + rank; k < count; k += spread.blocks * spread.threads) {
    set_sum += logits[set[k]];
  }
  await_copies<0>();
  const bool soft = ops::RowTarget::is_soft(problem.options);
  RowSums sums = sum_shares(part, set_sum, soft, ops::min(spread.threads, kWarp));
  if (!spread.packed()) {
    sums = merger.merge(sums, spread.blocks, soft);
  }
  const ops::RowTarget target(problem.options, count, sums, ending);
  if (real && block == 0 && rank == 0) {
    problem.outputs.losses[step][sequence] = count > 0 ? target.loss : 0;
  }
  if (!problem.outputs.gradient) {
    return;
  }

  const auto gradient = problem.outputs.gradient[step][sequence].data;
  const float scale = problem.options.gradient_scale;
  const float factor = scale / sums.exponentials;
  const auto softmax = [&](float x) { return factor * shifted_exp(x, sums.maximum); };
  if (count <= 0) {
    part.transform(gradient, [](float) { return 0.0F; });
  } else if (soft) {
    part.transform(gradient, [&](float x) { return softmax(x) - scale * target.background(x); });
  } else {
    part.transform(gradient, softmax);
  }
  spread.packed() ? __syncwarp() : __syncthreads();
  for (int k = rank; k < count; k += spread.threads) {
    part.visit(set[k],
               [&](Token token, float x) { gradient[token] = softmax(x) - scale * target.inside; });
  }
  if (rank == 0 && ending.token >= 0) {
    part.visit(ending.token,
               [&](Token token, float x) { gradient[token] = softmax(x) - scale * target.end; });
  }
}

}  // namespace ocd::cuda
