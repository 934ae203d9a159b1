// How far a result lies from its reference.
#pragma once

#include <cmath>
#include <limits>
#include <vector>

namespace ocd::reference {

/// |actual - expected| / |expected| in the Euclidean norm. It is infinite, and so passes no
/// tolerance, if the sizes differ, if either holds a NaN, or if only `expected` is all zeros.
inline double relative_error(const std::vector<double>& actual,
                             const std::vector<double>& expected) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.size() != expected.size()) {
    return kInfinity;
  }
  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    error += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    norm += expected[i] * expected[i];
  }
  const double ratio = error == 0 ? 0 : std::sqrt(error / norm);
  return std::isnan(ratio) ? kInfinity : ratio;
}

}  // namespace ocd::reference
