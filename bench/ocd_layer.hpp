// A bidirectional layer on ocd's kernels, with the memory that it needs.
#pragma once

#include "bench/recurrent_data.hpp"

namespace ocd::bench {

class OcdLayer {
 public:
  OcdLayer(const RecurrentData& data, const RecurrentOptions& options);

  void enqueue(Pass pass) const;

  const RecurrentPlan& plan() const { return plan_; }
  const LayerResults& results() const { return results_; }
  LayerResults take_results() && { return std::move(results_); }

 private:
  RecurrentInputs input_views() const;
  RecurrentInputGradients gradient_views() const;
  View<Real, 3> frames_view(const Tensor& tensor) const;

  RecurrentSpec spec_;
  RecurrentOptions options_;
  RecurrentPlan plan_;
  Format format_;
  Buffer lengths_;
  LayerTensors inputs_;
  Tensor output_gradient_;
  LayerResults results_;
  Buffer tape_;
  Buffer workspace_;
};

}  // namespace ocd::bench
