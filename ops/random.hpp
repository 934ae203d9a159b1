// Counter-based random numbers. A draw depends only on what it is for, so every device and strategy
// gets the same one, and there is no state to save.
#pragma once

#include <ocd/view.hpp>

#include <cmath>
#include <cstdint>

namespace ocd::ops {

struct RandomBits {
  std::uint32_t words[4];
};

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw 2011).
OCD_HOST_DEVICE RandomBits philox(RandomBits counter, std::uint32_t key0, std::uint32_t key1) {
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * counter.words[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * counter.words[2];
    counter = {{static_cast<std::uint32_t>(second >> 32) ^ counter.words[1] ^ key0,
                static_cast<std::uint32_t>(second),
                static_cast<std::uint32_t>(first >> 32) ^ counter.words[3] ^ key1,
                static_cast<std::uint32_t>(first)}};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return counter;
}

/// Strictly between 0 and 1.
OCD_HOST_DEVICE float to_uniform(std::uint32_t bits) {
  return (static_cast<float>(bits >> 9) + 0.5F) * 0x1p-23F;
}

/// One of 0..count-1.
OCD_HOST_DEVICE int to_below(std::uint32_t bits, Index count) {
  return static_cast<int>(std::uint64_t{bits} * static_cast<std::uint64_t>(count) >> 32);
}

/// The argmax of scores plus such noise is a sample from their softmax.
OCD_HOST_DEVICE float to_gumbel(std::uint32_t bits) {
  return -logf(-logf(to_uniform(bits)));
}

struct Normals {
  float values[4];
};

/// Standard normal draws, by the Box-Muller transform.
OCD_HOST_DEVICE Normals to_normals(const RandomBits& bits) {
  Normals normals{};
  for (int k = 0; k < 4; k += 2) {
    const float radius = sqrtf(-2 * logf(to_uniform(bits.words[k])));
    const float angle = 6.28318531F * (to_uniform(bits.words[k + 1]) - 0.5F);
#ifdef __CUDA_ARCH__
    __sincosf(angle, &normals.values[k + 1], &normals.values[k]);
#else
    ::sincosf(angle, &normals.values[k + 1], &normals.values[k]);
#endif
    normals.values[k] *= radius;
    normals.values[k + 1] *= radius;
  }
  return normals;
}

enum class Purpose : std::uint8_t {
  weights,
  order,
  augment,
  dropout,
  sample,
  expert,
  replay,
  weight_noise
};

/// The draws for one purpose and layer, in one update, of one example.
struct Random {
  std::uint32_t seed = 0;
  Purpose purpose{};
  std::uint32_t layer = 0;
  std::uint32_t update = 0;
  std::uint32_t example = 0;

  OCD_HOST_DEVICE RandomBits operator()(Index position, Index element = 0) const {
    return philox({{static_cast<std::uint32_t>(element), static_cast<std::uint32_t>(position),
                    example, update}},
                  seed, static_cast<std::uint32_t>(purpose) | layer << 8);
  }
};

}  // namespace ocd::ops
