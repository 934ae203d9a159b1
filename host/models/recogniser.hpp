// The speech model: stacked frames, an encoder, and an attention decoder.
#pragma once

#include "host/models/decoder.hpp"
#include "host/models/encoder.hpp"
#include "host/models/policy.hpp"
#include "ops/model/frames.hpp"

namespace ocd {

struct RecogniserOptions {
  int stack = 4;  ///< Frames that make one step of the encoder.
  ops::Augmentation augmentation;
  EncoderOptions encoder;
  DecoderOptions decoder;
  bool general_only = false;  ///< Keeps to each operation's general strategy.
};

/// A batch of speech on the device.
struct Speech {
  View<const float, 3> frames;               ///< [B, frames, bins]. Padding may hold anything.
  View<const std::int32_t, 1> frame_counts;  ///< [B]
  View<const float, 2> statistics;           ///< [2, bins]: each bin's mean and inverse deviation.
};

class Recogniser {
 public:
  class Pass;

  Recogniser(const RecogniserOptions& options, Index bins, Index vocabulary);

  const ParameterTable& parameters() const { return parameters_; }

 private:
  RecogniserOptions options_;
  ParameterTable parameters_;
  Encoder encoder_;
  Decoder decoder_;
};

class Recogniser::Pass final : public Policy {
 public:
  /// `capacity` is the most steps that any row will take.
  Pass(ops::Arena& arena, const Recogniser& model, const PassContext& context, const Speech& speech,
       Index capacity);

  void start() override;
  View<const Real, 2> step(const ops::Trajectory& trajectory, const ops::DecoderStep& at) override {
    return decoder_.step(trajectory, at);
  }
  bool take_all_steps(const ops::Chooser& chooser) override {
    return decoder_.take_all_steps(chooser);
  }
  View<Real, 3> scores() const override { return decoder_.scores(); }
  void backward(const ops::Trajectory& trajectory, Index steps, float* gradient) override {
    encoder_.backward(decoder_.backward(trajectory, steps, gradient), gradient);
  }

 private:
  Device& device_;
  ops::StackFrames stack_;
  Encoder::Pass encoder_;
  Decoder::Pass decoder_;
};

}  // namespace ocd
