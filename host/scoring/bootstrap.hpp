// Whether one system is better than another, by the paired bootstrap.
#pragma once

#include <cstdint>
#include <span>

#include "host/scoring/error_rate.hpp"

namespace ocd {

struct BootstrapOptions {
  int resamples = 10000;
  std::uint32_t seed = 1;
};

/// The first system's rate less the second's.
struct RateDifference {
  double observed = 0;
  double low = 0;  ///< `low` to `high` is the 95% percentile interval.
  double high = 0;
  double p_value = 0;  ///< Two-sided, against no difference.

  bool operator==(const RateDifference&) const = default;
};

struct Comparison {
  RateDifference words;
  RateDifference characters;

  bool operator==(const Comparison&) const = default;
};

/// Resamples utterances, which both systems give in the same order. A seed gives the same result on
/// any machine. Throws InputError unless at least two utterances have a reference.
Comparison paired_bootstrap(std::span<const ErrorRates> first, std::span<const ErrorRates> second,
                            const BootstrapOptions& options = {});

}  // namespace ocd
