// Test data on the host: bf16 rounding, and random values.
#pragma once

#include <ocd/context.hpp>
#include <ocd/view.hpp>

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

namespace ocd::test {

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline RealType storage_type(Precision precision) {
  return precision == Precision::bf16 ? RealType::bf16 : RealType::fp32;
}

/// Rounds to nearest, ties to even.
inline std::uint16_t to_bf16(double value) {
  if (std::isnan(value)) {
    return 0x7FFF;
  }
  const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return static_cast<std::uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

inline double from_bf16(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

/// The same numbers in every run.
class Random {
 public:
  /// From `low` to `high`, both included.
  std::int32_t integer(Index low, Index high) {
    return static_cast<std::int32_t>(std::uniform_int_distribution(low, high)(engine_));
  }

  /// Uniform in -bound..bound and exact in `type`, so that a reference reads what a kernel reads.
  std::vector<double> reals(Index count, double bound, RealType type = RealType::fp32) {
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::vector<double> values(count);
    for (double& value : values) {
      const auto drawn = static_cast<float>(bound * uniform(engine_));
      value = type == RealType::bf16 ? from_bf16(to_bf16(drawn)) : drawn;
    }
    return values;
  }

  std::mt19937& engine() { return engine_; }

 private:
  std::mt19937 engine_;  // NOLINT(cert-msc32-c,cert-msc51-cpp): tests must repeat.
};

}  // namespace ocd::test
