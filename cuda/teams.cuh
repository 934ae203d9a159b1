// The teams of ops/primitives.hpp on a GPU: a thread, a warp or a block.
#pragma once

#include <ocd/view.hpp>

#include "ops/primitives.hpp"

namespace ocd::cuda {

using ops::kWarp;
constexpr unsigned kAllLanes = ~0U;

__device__ inline int lane_index() {
  return static_cast<int>(threadIdx.x % kWarp);
}
/// The shuffle tells the compiler that the result is the same in every lane, so that it branches on
/// it and computes with it once for the warp. Call it once, and keep the result.
__device__ inline int warp_index() {
  return __shfl_sync(kAllLanes, static_cast<int>(threadIdx.x / kWarp), 0);
}

struct Sum {
  __device__ float operator()(float one, float other) const { return one + other; }
};

struct Max {
  __device__ float operator()(float one, float other) const { return fmaxf(one, other); }
};

/// Combines over each aligned group of `lanes` lanes. Every lane gets the same bits.
template <class Combine>
__device__ float reduce_lanes(float value, Combine combine, int lanes = kWarp) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    if (distance < lanes) {
      value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
    }
  }
  return value;
}

/// Operations that ask for one thread a row make no team calls.
struct SoloThread {};

template <int Size>
class Team {
  static_assert(Size % kWarp == 0);
  static constexpr int kWarps = Size / kWarp;

 public:
  template <int Count>
  static __device__ std::uint8_t* scratch() {
    static_assert(kWarps > 1, "warps that share a block would share these bytes");
    __shared__ std::uint8_t bytes[Count];
    return bytes;
  }

  template <class F>
  __device__ void for_each(Index count, const F& f) const {
    for (int i = rank(); i < static_cast<int>(count); i += Size) {
      f(i);
    }
  }

  template <class F>
  __device__ float sum(Index count, const F& f) const {
    float total = 0;
    for_each(count, [&](int i) { total += f(i); });
    return reduce(total, Sum{});
  }

  template <class F>
  __device__ float max(Index count, const F& f) const {
    float largest = -ops::kInfinity;
    for_each(count, [&](int i) { largest = fmaxf(largest, f(i)); });
    return reduce(largest, Max{});
  }

  template <class F>
  __device__ int argmax(Index count, const F& f) const {
    float largest = -ops::kInfinity;
    int where = 0;
    for_each(count, [&](int i) {
      const float value = f(i);
      where = value > largest ? i : where;
      largest = fmaxf(largest, value);
    });
    // Indices travel as the bits of positive floats, which order as the integers do.
    constexpr int kBase = 0x7f000000;
    const bool wins = reduce(largest, Max{}) == largest;
    return kBase - __float_as_int(reduce(wins ? __int_as_float(kBase - where) : 0, Max{}));
  }

  /// Lanes take neighbouring columns. Warps that the columns leave idle share out the rows.
  template <class F, class Out>
  __device__ void sum_columns(Index rows, Index columns, const F& f, const Out& out) const {
    const auto sum_rows = [&](int first, int stride, int column) {
      float total = 0;
#pragma unroll 8
      for (int i = first; i < static_cast<int>(rows); i += stride) {
        total += f(i, column);
      }
      return total;
    };
    if constexpr (kWarps > 1) {
      const int padded = (static_cast<int>(columns) + kWarp - 1) / kWarp * kWarp;
      if (padded > 0 && 2 * padded <= Size) {
        const int shares = Size / padded;
        const int share = rank() / padded;
        const int column = rank() % padded;
        float* const partials = publish(
            rank(), share < shares && column < columns ? sum_rows(share, shares, column) : 0);
        for_each(columns, [&](int j) {
          float total = 0;
          for (int k = 0; k < shares; ++k) {
            total += partials[k * padded + j];
          }
          out(j, total);
        });
        return;
      }
    }
    for_each(columns, [&](int j) { out(j, sum_rows(0, 1, j)); });
  }

  template <class F>
  __device__ void for_each_part(Index count, const F& f) const {
    for (int i = rank() / kWarp; i < static_cast<int>(count); i += kWarps) {
      f(Team<kWarp>{}, i);
    }
  }

  template <class F>
  __device__ void once(const F& f) const {
    if (rank() == 0) {
      f();
    }
  }

  __device__ void sync() const {
    if constexpr (kWarps == 1) {
      __syncwarp();
    } else {
      __syncthreads();
    }
  }

 private:
  static __device__ int rank() { return static_cast<int>(threadIdx.x) % Size; }

  /// Shows the block a value from each thread that has a `slot` of 0 or more.
  static __device__ float* publish(int slot, float value) {
    __shared__ float slots[Size];
    __syncthreads();  // A slower warp may still be reading the last values.
    if (slot >= 0) {
      slots[slot] = value;
    }
    __syncthreads();
    return slots;
  }

  /// Only `Sum` and `Max` combine here, and the lanes beyond the warps hold their identity.
  template <class Combine>
  static __device__ float reduce(float value, Combine combine) {
    value = reduce_lanes(value, combine);
    if constexpr (kWarps > 1) {
      const int lane = rank() % kWarp;
      const float* const partials = publish(lane == 0 ? rank() / kWarp : -1, value);
      const float identity = std::is_same_v<Combine, Sum> ? 0 : -ops::kInfinity;
      value = reduce_lanes(lane < kWarps ? partials[lane] : identity, combine);
    }
    return value;
  }
};

}  // namespace ocd::cuda
