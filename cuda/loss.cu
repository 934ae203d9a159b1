// The public softmax-KL loss, and the kernel that keeps a row in registers.
#include <ocd/loss.hpp>

#include <bit>
#include <optional>

#include "cuda/ptx.cuh"
#include "cuda/rows.cuh"
#include "ops/loss.hpp"

namespace ocd::cuda {
namespace {

using ops::kInfinity;
using ops::RowSums;

constexpr int kMaxThreads = 1024;
constexpr int kPackedThreads = 128;  ///< Of a block in which each row has a warp or less.
constexpr float kLog2E = 1.44269504F;

/// How a row is spread out: over `threads` threads in each of `blocks` blocks, `vectors` each.
struct Spread {
  int vectors;
  int threads;
  int blocks;
};

struct ResidentLoss {
  ops::LossProblem problem;
  Spread spread;
};

/// 16 bytes of logits, the widest load there is.
template <RealType Type>
struct Vector {
  using Element = std::conditional_t<Type == RealType::bf16, std::uint16_t, std::uint32_t>;
  static constexpr int kSize = 16 / sizeof(Element);
  static constexpr int kPerWord = kSize / 4;

  alignas(16) std::uint32_t words[4];

  __device__ float operator[](int k) const {
    return kPerWord == 2 ? unpack(words[k / 2], k % 2) : __uint_as_float(words[k / kPerWord]);
  }

  /// Elements `first` and on of a row, with -inf for those outside it.
  static __device__ Vector load(const Element* row, int first, int width) {
    if (first >= 0 && first + kSize <= width) {
      return *reinterpret_cast<const Vector*>(row + first);
    }
    constexpr std::uint32_t kMinusInfinity = kPerWord == 2 ? 0xff80 : 0xff800000;
    Vector vector{};
#pragma unroll
    for (int k = 0; k < kSize; ++k) {
      const std::uint32_t bits =
          first + k >= 0 && first + k < width ? row[first + k] : kMinusInfinity;
      vector.words[k / kPerWord] |= bits << 16 * (k % kPerWord);
    }
    return vector;
  }

  static __device__ void store(Element* row, int first, int width, const float (&values)[kSize]) {
    Vector vector;
#pragma unroll
    for (int k = 0; k < kSize; k += kPerWord) {
      vector.words[k / kPerWord] =
          kPerWord == 2 ? pack(values[k], values[k + kPerWord - 1]) : __float_as_uint(values[k]);
    }
    if (first >= 0 && first + kSize <= width) {
      *reinterpret_cast<Vector*>(row + first) = vector;
      return;
    }
#pragma unroll
    for (int k = 0; k < kSize; ++k) {
      if (first + k >= 0 && first + k < width) {
        row[first + k] = static_cast<Element>(vector.words[k / kPerWord] >> 16 * (k % kPerWord));
      }
    }
  }
};

/// One thread's share of a row: vectors `rank`, `rank + team` and so on, counted from the 16-byte
/// boundary at or before the row's start.
template <RealType Type, int Vectors>
class RowShare {
  using Piece = Vector<Type>;
  using Element = typename Piece::Element;
  static constexpr int kSize = Piece::kSize;

 public:
  __device__ RowShare(const void* row, int width, int rank, int team, bool padding)
      : width_(width),
        first_(rank * kSize -
               static_cast<int>(reinterpret_cast<std::uintptr_t>(row) % 16 / sizeof(Element))),
        stride_(team * kSize) {
#pragma unroll
    for (int v = 0; v < Vectors; ++v) {
      pieces_[v] = Piece::load(static_cast<const Element*>(row), first(v), padding ? 0 : width);
    }
  }

  template <class F>
  __device__ void for_each(const F& f) const {
#pragma unroll
    for (const Piece& piece : pieces_) {
#pragma unroll
      for (int k = 0; k < kSize; ++k) {
        f(piece[k]);
      }
    }
  }

  /// A bit for the place of `token` among the thread's elements, or 0 if another thread has it.
  __device__ std::uint64_t bit(Token token) const {
    const int offset = token - first_;
    const int v = offset / stride_;
    const int k = offset - v * stride_;
    return offset >= 0 && k < kSize ? std::uint64_t{1} << (v * kSize + k) : 0;
  }

  /// Writes usual(logit) for each element, or special(logit, token) for those with a bit in
  /// `marks`.
  template <class Usual, class Special>
  __device__ void write(void* row, std::uint64_t marks, const Usual& usual,
                        const Special& special) const {
#pragma unroll
    for (int v = 0; v < Vectors; ++v) {
      float values[kSize];
#pragma unroll
      for (int k = 0; k < kSize; ++k) {
        values[k] = usual(pieces_[v][k]);
      }
      if (const auto marked = static_cast<unsigned>(marks >> v * kSize) & ((1U << kSize) - 1)) {
#pragma unroll
        for (int k = 0; k < kSize; ++k) {
          values[k] = (marked >> k & 1) != 0 ? special(pieces_[v][k], first(v) + k) : values[k];
        }
      }
      Piece::store(static_cast<Element*>(row), first(v), width_, values);
    }
  }

 private:
  __device__ int first(int v) const { return first_ + v * stride_; }

  int width_;
  int first_;
  int stride_;
  Piece pieces_[Vectors];
};

/// Lower than any logit that matters, but finite, so that a share of nothing but -inf gives no NaN.
constexpr float kLowestMaximum = -1e38F;

__device__ float shifted_exp(float logit, float maximum) {
  return fast_exp2((logit - maximum) * kLog2E);
}

/// Adds up all but the maximum, which the lanes already share.
__device__ RowSums add_lanes(RowSums sums, bool soft, int lanes) {
  sums.exponentials = reduce_lanes(sums.exponentials, Sum{}, lanes);
  sums.set = reduce_lanes(sums.set, Sum{}, lanes);
  if (soft) {
    sums.legal = reduce_lanes(sums.legal, Sum{}, lanes);
    sums.legal_sum = reduce_lanes(sums.legal_sum, Sum{}, lanes);
  }
  return sums;
}

/// Merges up to 32 parts, one from each lane, that have different maxima.
template <class Part>
__device__ RowSums merge_lanes(const Part* parts, int count, bool soft) {
  const int lane = static_cast<int>(threadIdx.x) % kWarp;
  RowSums sums = lane < count ? RowSums{parts[lane]} : RowSums{kLowestMaximum};
  const float maximum = reduce_lanes(sums.maximum, Max{});
  sums.exponentials *= shifted_exp(sums.maximum, maximum);
  sums.maximum = maximum;
  return add_lanes(sums, soft, kWarp);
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
      store_to_peer(slot + 16, {bits(sums.legal_sum), 0, 0, 0}, barrier);
    }
    __syncwarp();
    arrived_.wait(0);
    return merge_lanes(blocks_, blocks, soft);
  }

 private:
  struct alignas(32) Message : RowSums {};

  Message blocks_[kPortableCluster];
  RowSums warps_[kWarp];
  ByteBarrier arrived_;
};

// A row goes to part of a warp, a block or a cluster, whose threads hold all of it in at most 32
// registers each. So it is read once, and its gradient may overwrite it. Every read of the logits
// feeds the row's one reduction, and every write depends on that, which orders them.
//
// The exponentials are computed twice, since keeping them would double a bf16 row's registers.
template <RealType Type, int Vectors>
__global__ void __launch_bounds__(kMaxThreads)
    softmax_kl_resident_kernel(const __grid_constant__ ResidentLoss parameters) {
  __shared__ RowMerger merger;
  const auto& [problem, spread] = parameters;
  merger.open(spread.blocks);

  const int team = spread.threads * spread.blocks;
  const int lanes = ops::min(team, kWarp);
  const bool packed = team <= kWarp;
  const Index wanted = packed ? Index{blockIdx.x} * (kPackedThreads / team) + threadIdx.x / team
                              : blockIdx.x / spread.blocks;
  const int rank = static_cast<int>(packed ? threadIdx.x % team
                                           : blockIdx.x % spread.blocks * blockDim.x + threadIdx.x);
  // Lanes past the last row take it for padding and write nothing, so that shuffles stay whole.
  const Index rows = problem.logits.shape[0] * problem.logits.shape[1];
  const Index step = ops::min(wanted, rows - 1) / problem.logits.shape[1];
  const Index sequence = ops::min(wanted, rows - 1) - step * problem.logits.shape[1];
  const int count = wanted < rows ? problem.count(step, sequence) : 0;
  const auto logits = problem.logits[step][sequence].data;
  const RowShare<Type, Vectors> share(logits.address(), static_cast<int>(problem.logits.shape[2]),
                                      rank, team, count <= 0);

  const View<const Token, 1> set = problem.targets.tokens[step][sequence];
  const ops::EndToken ending = count > 0 ? problem.end_token(step, sequence) : ops::EndToken{};
  std::uint64_t marks = ending.token >= 0 ? share.bit(ending.token) : 0;
  RowSums sums{kLowestMaximum};
  for (int k = 0; k < count; ++k) {
    if (const std::uint64_t bit = share.bit(set[k])) {
      marks |= bit;
      sums.set += logits[set[k]];
    }
  }

  const bool soft = ops::RowTarget::is_soft(problem.options);
  share.for_each([&](float logit) { sums.maximum = fmaxf(sums.maximum, logit); });
  sums.maximum = reduce_lanes(sums.maximum, Max{}, lanes);
  share.for_each([&](float logit) { sums.exponentials += shifted_exp(logit, sums.maximum); });
  if (soft) {
    share.for_each([&](float logit) {
      sums.legal += logit > -kInfinity ? 1 : 0;
      sums.legal_sum += logit > -kInfinity ? logit : 0;
    });
    sums.set += 0 * ending.logit;  // Finite, so this only makes the reduction wait for its read.
  }
  sums = add_lanes(sums, soft, lanes);
  if (!packed) {
    sums = merger.merge(sums, spread.blocks, soft);
  }
  if (wanted >= rows) {
    return;
  }

  const ops::RowTarget target(problem.options, count, sums, ending);
  if (rank == 0) {
    problem.outputs.losses[step][sequence] = count > 0 ? target.loss : 0;
  }
  if (problem.outputs.gradient) {
    // A padding row was loaded as -inf, so with this factor its gradient comes out as 0.
    const float scale = problem.options.gradient_scale;
    const float factor = count > 0 ? scale / sums.exponentials : 0;
    const auto special = [&](float logit, Token token) {
      return shifted_exp(logit, sums.maximum) * factor -
             scale * (token == ending.token ? target.end : target.inside);
    };
    share.write(
        problem.outputs.gradient[step][sequence].data.address(), marks,
        [&](float logit) {
          return shifted_exp(logit, sums.maximum) * factor - scale * target.background(logit);
        },
        special);
  }
}

/// The most vectors that any row touches, or none if a gradient row is aligned unlike its logits.
std::optional<Index> row_vectors(const ops::LossProblem& problem) {
  const View<const Real, 3> logits = problem.logits;
  const View<const Real, 3> gradient = problem.outputs.gradient ? problem.outputs.gradient : logits;
  const Index size = size_of(logits.data.type());
  const auto start = [](const View<const Real, 3>& view) {
    return reinterpret_cast<std::uintptr_t>(view.data.address()) % 16;
  };
  bool alike = start(logits) == start(gradient);
  bool aligned = start(logits) == 0;
  for (int axis = 0; axis < 2; ++axis) {
    if (logits.shape[axis] > 1) {
      alike = alike && (logits.strides[axis] - gradient.strides[axis]) * size % 16 == 0;
      aligned = aligned && logits.strides[axis] * size % 16 == 0;
    }
  }
  if (!alike) {
    return std::nullopt;
  }
  return ops::ceil_div(logits.shape[2] * size + (aligned ? 0 : 16 - size), 16);
}

/// Small blocks let several rows share a multiprocessor, so that one loads while another computes.
std::optional<Spread> choose_spread(const DeviceLimits& limits, Index vectors) {
  constexpr int kMaxVectors = 8;
  constexpr int kPreferredThreads = 256;
  if (vectors <= kWarp) {
    return Spread{1, static_cast<int>(std::bit_ceil(static_cast<unsigned>(vectors))), 1};
  }
  const int each = vectors <= Index{4} * kPreferredThreads ? 4 : kMaxVectors;
  const Index blocks = ops::min<Index>(ops::ceil_div(vectors, Index{each} * kPreferredThreads),
                                       limits.clusters ? kPortableCluster : 1);
  const Index threads = ops::round_up(ops::ceil_div(vectors, each * blocks), kWarp);
  if (threads > kMaxThreads) {
    return std::nullopt;
  }
  return Spread{each, static_cast<int>(threads), static_cast<int>(blocks)};
}

template <RealType Type>
void launch_resident(const Context& context, const ResidentLoss& parameters) {
  const auto [vectors, threads, blocks] = parameters.spread;
  const Index rows = parameters.problem.rows();
  const auto kernel = vectors == 1   ? softmax_kl_resident_kernel<Type, 1>
                      : vectors == 4 ? softmax_kl_resident_kernel<Type, 4>
                                     : softmax_kl_resident_kernel<Type, 8>;
  launch(context, kernel,
         threads * blocks <= kWarp
             ? Grid{ops::ceil_div(rows, kPackedThreads / threads), kPackedThreads}
             : Grid{rows * blocks, threads, blocks},
         parameters);
}

}  // namespace
}  // namespace ocd::cuda

namespace ocd {

void softmax_kl(const Context& context, const LossOptions& options, View<const Real, 3> logits,
                const TargetSets& targets, const LossOutputs& outputs) {
  const ops::LossProblem problem{options, logits, targets, outputs};
  problem.check();
  const auto vectors = cuda::row_vectors(problem);
  const auto spread = vectors ? cuda::choose_spread(context.limits(), *vectors) : std::nullopt;
  if (options.strategy == LossStrategy::resident) {
    ops::require(vectors.has_value(),
                 "options.strategy: `resident` expects each gradient row to be aligned as its "
                 "logits are, found one that is not");
    ops::require(spread.has_value(), "options.strategy: `resident` expects rows of at most ",
                 context.limits().clusters ? "1 MiB" : "128 KiB", " on this card, found ",
                 logits.shape[2], " logits");
  }
  if (!spread || options.strategy == LossStrategy::general) {
    cuda::Backend(context).for_each_row(problem.rows(), ops::GeneralLoss{problem});
  } else if (logits.data.type() == RealType::bf16) {
    cuda::launch_resident<RealType::bf16>(context, {problem, *spread});
  } else {
    cuda::launch_resident<RealType::fp32>(context, {problem, *spread});
  }
}

}  // namespace ocd
