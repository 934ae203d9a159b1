// A model's decoder without its encoder.
#pragma once

#include "bench/workload.hpp"

namespace ocd::bench {

/// The decoder's weights and a fixed encoding, on a device.
class LoneDecoder {
 public:
  class Pass;

  LoneDecoder(Device& device, const Model& model, Encoding encoding);

  Index parameter_count() const { return table_.size(); }
  void put_encoding(TensorFile& file) const;

 private:
  Device& device_;
  Encoding encoding_;
  ParameterTable table_;
  Decoder decoder_;
  Weights weights_;
  Weights values_;  ///< The encoding's, in the working precision.
  Buffer lengths_;
};

class LoneDecoder::Pass final : public Policy {
 public:
  Pass(ops::Arena& arena, const LoneDecoder& owner, bool trains, const DecoderRows& rows);

  void start() override { pass_.start(); }
  View<const Real, 2> step(const ops::Trajectory& trajectory, const ops::DecoderStep& at) override {
    return pass_.step(trajectory, at);
  }
  void gather(View<const std::int32_t, 1> sources, const ops::DecoderStep& at) override {
    pass_.gather(sources, at);
  }
  bool take_all_steps(const ops::Chooser& chooser, const ops::FusedExpert& expert) override {
    return pass_.take_all_steps(chooser, expert);
  }
  View<Real, 3> scores() const override { return pass_.scores(); }
  void backward(const ops::Trajectory& trajectory, Index steps, float* gradient) override {
    d_values_ = pass_.backward(trajectory, steps, gradient);
  }

  /// The encoding's gradient, from the last backward pass.
  View<const float, 3> d_values() const { return d_values_; }

 private:
  Decoder::Pass pass_;
  View<float, 3> d_values_;
};

/// `Block(arena, arguments...)`, in memory of its own.
template <class Block>
class Placed {
 public:
  template <class... Arguments>
  explicit Placed(Device& device, const Arguments&... arguments)
      : memory_(device.allocate(ops::bytes_for<Block>(arguments...))),
        arena_(memory_.bytes(), "benchmark"),
        block_(arena_, arguments...) {}

  Block* operator->() { return &block_; }

 private:
  Buffer memory_;
  ops::Arena arena_;
  Block block_;
};

}  // namespace ocd::bench
