// AdamW (Loshchilov and Hutter 2019), after clipping by the global norm, in fp64.
#pragma once

#include <cmath>
#include <vector>

namespace ocd::reference {

struct Adam {
  double beta1;
  double beta2;
  double epsilon;
  double weight_decay;
  double clip;  ///< 0 for no limit.
  std::vector<double> weights;
  std::vector<double> means = std::vector<double>(weights.size());
  std::vector<double> variances = std::vector<double>(weights.size());
  int steps = 0;

  /// The gradient is `sums` over `count`. Returns its norm before clipping.
  double step(const std::vector<double>& sums, double count, double rate) {
    double norm = 0;
    for (const double sum : sums) {
      norm = std::hypot(norm, sum / count);
    }
    ++steps;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const double g = sums[i] / count * (clip > 0 && norm > clip ? clip / norm : 1);
      means[i] = beta1 * means[i] + (1 - beta1) * g;
      variances[i] = beta2 * variances[i] + (1 - beta2) * g * g;
      const double m = means[i] / (1 - std::pow(beta1, steps));
      const double v = variances[i] / (1 - std::pow(beta2, steps));
      weights[i] -= rate * (m / (std::sqrt(v) + epsilon) + weight_decay * weights[i]);
    }
    return norm;
  }
};

}  // namespace ocd::reference
