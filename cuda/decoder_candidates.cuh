// Scores as integers, so that a warp finds the best in one instruction.
#pragma once

#include <ocd/oracle.hpp>

#include <cstdint>

#include "cuda/teams.cuh"

namespace ocd::cuda {

/// Bits that compare as unsigned integers the way the floats do, and back.
__device__ inline std::uint32_t to_ordered(float value) {
  const std::uint32_t bits = __float_as_uint(value);
  return bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}

__device__ inline float from_ordered(std::uint32_t bits) {
  return __uint_as_float(bits >> 31 != 0 ? bits ^ 1U << 31 : ~bits);
}

/// A token with its perturbed score, as one number that is larger for the better of two.
using Candidate = std::uint64_t;

__device__ inline Candidate make_candidate(float score, Token token) {
  return Candidate{to_ordered(score)} << 32 | ~static_cast<std::uint32_t>(token);
}

__device__ inline Candidate best_of_lanes(Candidate candidate) {
  const auto high = static_cast<std::uint32_t>(candidate >> 32);
  const std::uint32_t top = __reduce_max_sync(kAllLanes, high);
  return Candidate{top} << 32 |
         __reduce_max_sync(kAllLanes, high == top ? static_cast<std::uint32_t>(candidate) : 0);
}

}  // namespace ocd::cuda
