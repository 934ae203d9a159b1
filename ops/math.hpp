// Scalar functions for formulas that run on both back ends.
#pragma once

#include <ocd/view.hpp>

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace ocd::ops {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <class T>
OCD_HOST_DEVICE constexpr T min(T one, T other) {
  return other < one ? other : one;
}

template <class T>
OCD_HOST_DEVICE constexpr T max(T one, T other) {
  return one < other ? other : one;
}

template <class T>
OCD_HOST_DEVICE constexpr T clamp(T value, T low, T high) {
  return min(max(value, low), high);
}

OCD_HOST_DEVICE constexpr Index ceil_div(Index value, Index divisor) {
  return (value + divisor - 1) / divisor;
}

OCD_HOST_DEVICE constexpr Index round_up(Index value, Index multiple) {
  return ceil_div(value, multiple) * multiple;
}

OCD_HOST_DEVICE int count_bits(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __popc(bits);
#else
  return std::popcount(bits);
#endif
}

OCD_HOST_DEVICE int lowest_bit(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __ffs(static_cast<int>(bits)) - 1;
#else
  return std::countr_zero(bits);
#endif
}

/// Good to a few units in the last place. The host version has no call and no branch, so that loops
/// over it vectorise; it gives 0 below -88 and saturates above 88.
OCD_HOST_DEVICE float exp(float x) {
#ifdef __CUDA_ARCH__
  return __expf(x);
#else
  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
  constexpr float kRounder = 12582912.0F;
  x = clamp(x, -88.0F, 88.0F);
  const float rounded = x * 1.44269504F + kRounder;
  const float n = rounded - kRounder;
  const float r = (x - n * 0.693359375F) + n * 2.12194440e-4F;
  const float tail = 1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720)));
  const float series = 1 + r * (1 + r * (0.5F + r * tail));
  return series * std::bit_cast<float>((std::bit_cast<std::uint32_t>(rounded) + 127) << 23);
#endif
}

/// Activations with an absolute error near 1e-7.
struct PreciseMath {
  static OCD_HOST_DEVICE float sigmoid(float x) {
#ifdef __CUDA_ARCH__
    return __fdividef(1, 1 + exp(-x));
#else
    return 1 / (1 + exp(-x));
#endif
  }
  static OCD_HOST_DEVICE float tanh(float x) { return 2 * sigmoid(2 * x) - 1; }
};

/// The length of a sequence as every operation reads it: clamped, and `padded` if there are none.
OCD_HOST_DEVICE int length_of(const View<const std::int32_t, 1>& lengths, Index sequence,
                              Index padded) {
  return static_cast<int>(lengths ? clamp<Index>(lengths[sequence], 0, padded) : padded);
}

}  // namespace ocd::ops
