// An auxiliary CTC loss on the encoder's output. It teaches the encoder where each token lies long
// before attention could, and plays no part in decoding.
#pragma once

#include "host/models/pass.hpp"
#include "ops/model/ctc.hpp"

namespace ocd {

/// What a training pass needs for that loss.
struct CtcTargets {
  Sequences references;
  ops::Tally* tally = nullptr;
};

class CtcHead {
 public:
  class Pass;

  /// The loss is added `weight` times.
  CtcHead(ParameterTable& table, Index value_width, Index vocabulary, float weight)
      : output_(table.add("ctc.output", {vocabulary, value_width}, fan_in_range(value_width))),
        weight_(weight) {}

 private:
  Parameter<2> output_;
  float weight_;
};

class CtcHead::Pass {
 public:
  /// `values` is a dense [B, T, value width].
  Pass(ops::Arena& arena, const CtcHead& head, const PassContext& context,
       View<const Real, 3> values, View<const std::int32_t, 1> lengths, const CtcTargets& targets);

  /// Works out the loss, tallies it, and adds its gradient to `d_values`.
  void learn(View<float, 3> d_values, float* gradient);

 private:
  const CtcHead& head_;
  PassContext context_;
  View<const Real, 3> values_;
  ops::Tally* tally_;
  ops::CtcLattice lattice_;
  View<Real, 3> d_scores_;
};

}  // namespace ocd
