#pragma once

#include <span>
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

  /// Updates count from 1.
  float at(Index update) const;
};

class Adam {
 public:
  struct Moments {
    std::vector<float> means;
    std::vector<float> variances;
    std::vector<float> averages;  ///< Of the weights.
  };

  Adam(Device& device, const ops::AdamOptions& options, Index size);

  /// Where the backward pass writes: sums over the batch, not means.
  float* gradient() const { return gradient_.data; }

  /// Divides the gradient by `normaliser`, clips it and takes a step. All pointers are the
  /// device's.
  void step(Weights& weights, const ops::Update* update, const float* normaliser,
            ops::Tally* tally);

  Moments download() const;
  void assign(const Moments& moments);

 private:
  void take_memory(ops::Arena& arena, Index size);

  Device& device_;
  ops::AdamOptions options_;
  Buffer memory_;
  View<float, 1> gradient_;
  View<float, 1> means_;
  View<float, 1> variances_;
  View<float, 1> averages_;
  View<float, 1> squares_;
  View<ops::AdamFactors, 1> factors_;
};

}  // namespace ocd
