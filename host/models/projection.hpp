// A matrix applied at every position of a feature map, then batch norm and ReLU. The matrix needs
// no bias, since the norm would take it away.
#pragma once

#include <string>

#include "host/models/pass.hpp"
#include "ops/model/batch_norm.hpp"

namespace ocd {

class Projection {
 public:
  class Pass;

  /// Training takes the norm's statistics over each `group_size` neighbouring sequences.
  Projection(ParameterTable& table, const std::string& name, Index inputs, Index outputs,
             int group_size);

 private:
  int group_size_;
  Parameter<2> matrix_;
  Parameter<2> norm_;
  Parameter<2> running_;
};

class Projection::Pass {
 public:
  /// `input` is a dense [T, B, positions * inputs], with 0 in the padding.
  Pass(ops::Arena& arena, const Projection& projection, const PassContext& context,
       View<Real, 3> input, View<const std::int32_t, 1> lengths);

  /// [T, B, positions * outputs]
  View<Real, 3> output() const { return output_; }

  void forward();

  /// With `through`, it also replaces the input by its gradient.
  void backward(View<const Real, 3> d_output, float* gradient, bool through);

 private:
  const Projection& projection_;
  PassContext context_;
  View<Real, 2> input_;
  View<Real, 3> product_;  ///< The backward pass replaces it by its gradient.
  View<Real, 3> output_;
  ops::BatchNorm norm_{};
  View<float, 2> batch_statistics_;
  View<float, 3> slopes_;
};

}  // namespace ocd
