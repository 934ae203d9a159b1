#pragma once

#include <limits>
#include <vector>

#include "host/models/parameters.hpp"
#include "ops/model/adam.hpp"

namespace ocd {

/// The learning rate: a linear rise, a plateau, a linear fall, and a floor.
struct Schedule {
  float peak = 1e-3F;
  int warmup = 0;
  int decay_start = 0;
  int decay_steps = 0;
  float decay_floor = 0.01F;
  /// It is also multiplied by `drop_factor`, up to `most_drops` times, when `patience` validations
  /// in a row after update `patience_start` bring no fewer character errors.
  int patience = 0;  ///< 0 for no drops.
  int patience_start = 0;
  float drop_factor = 0.1F;
  int most_drops = 1;

  /// Updates count from 1.
  float at(Index update, int drops = 0) const;
};

/// Watches the validations for a schedule's drops.
struct Plateau {
  Index fewest_errors = std::numeric_limits<Index>::max();
  int waited = 0;
  int drops = 0;

  /// Says whether the rate drops now.
  bool observe(const Schedule& schedule, Index update, Index errors);
};

/// Gaussian noise that each update's passes see on the weights.
struct WeightNoise {
  float deviation = 0;
  int start = 0;

  float at(Index update) const { return update >= start ? deviation : 0; }
};

class Adam {
 public:
  struct Moments {
    std::vector<float> means;
    std::vector<float> variances;
    std::vector<float> averages;  ///< Of the weights.
  };

  Adam(Device& device, const ops::AdamOptions& options, const ParameterTable& table);

  /// Where the backward pass writes: sums over the batch, not means.
  float* gradient() const { return gradient_.data; }

  /// Divides the gradient by `normaliser`, clips it and takes a step. All pointers are the
  /// device's.
  void step(Weights& weights, const ops::Update* update, const float* normaliser,
            ops::Tally* tally);

  std::vector<float> averages() const { return device_.download(averages_); }
  Moments download() const;
  void assign(const Moments& moments);

 private:
  void take_memory(ops::Arena& arena, Index size);

  Device& device_;
  ops::AdamOptions options_;
  Buffer roles_;
  Buffer memory_;
  View<float, 1> gradient_;
  View<float, 1> means_;
  View<float, 1> variances_;
  View<float, 1> averages_;
  View<float, 1> squares_;
  View<ops::AdamFactors, 1> factors_;
};

}  // namespace ocd
