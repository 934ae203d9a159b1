// The speech model: stacked frames or a convolutional front end, an encoder, and an attention
// decoder.
#pragma once

#include <optional>

#include "host/models/ctc_head.hpp"
#include "host/models/decoder.hpp"
#include "host/models/encoder.hpp"
#include "host/models/front_end.hpp"
#include "host/models/policy.hpp"
#include "ops/model/frames.hpp"

namespace ocd {

struct RecogniserOptions {
  int stack = 4;   ///< Frames that make one step. It is 1 before a front end.
  int deltas = 0;  ///< Orders of them: up to 2.
  ops::Augmentation augmentation;
  FrontEndOptions front_end;
  EncoderOptions encoder;
  DecoderOptions decoder;
  float ctc_weight = 0;
  bool general_only = false;  ///< Keeps to each operation's general strategy.
};

/// What the model must know of its features.
struct Spectrum {
  Index bins = 0;
  ops::MelAxis axis;
  bool own_means = false;  ///< Whether they are normalised by their speaker's or their own means.
};

/// A batch of speech on the device.
struct Speech {
  View<const float, 3> frames;               ///< [B, frames, bins]. Padding may hold anything.
  View<const std::int32_t, 1> frame_counts;  ///< [B]
  View<const float, 3> statistics;  ///< [B, 2, bins]: each bin's mean and inverse deviation.
};

class Recogniser {
 public:
  class Pass;

  Recogniser(const RecogniserOptions& options, const Spectrum& spectrum, Index vocabulary);

  const ParameterTable& parameters() const { return parameters_; }

 private:
  RecogniserOptions options_;
  Spectrum spectrum_;
  ParameterTable parameters_;
  FrontEnd front_end_;
  Encoder encoder_;
  Decoder decoder_;
  std::optional<CtcHead> ctc_;
};

class Recogniser::Pass final : public Policy {
 public:
  /// With `ctc`, the backward pass adds that loss if the model has it.
  Pass(ops::Arena& arena, const Recogniser& model, const PassContext& context, const Speech& speech,
       const DecoderRows& rows, const std::optional<CtcTargets>& ctc = {});

  void start() override;
  View<const Real, 2> step(const ops::Trajectory& trajectory, const ops::DecoderStep& at) override {
    return decoder_.step(trajectory, at);
  }
  void gather(View<const std::int32_t, 1> sources, const ops::DecoderStep& at) override {
    decoder_.gather(sources, at);
  }
  bool take_all_steps(const ops::Chooser& chooser, const ops::FusedExpert& expert) override {
    return decoder_.take_all_steps(chooser, expert);
  }
  View<Real, 3> scores() const override { return decoder_.scores(); }
  void backward(const ops::Trajectory& trajectory, Index steps, float* gradient) override;

  View<const std::int32_t, 1> encoded_lengths() const { return front_end_.output().lengths; }

  /// Of a pass that keeps its history: each step's [rows, T] weights over the encoder's frames.
  View<const float, 3> attention() const { return decoder_.attention_weights(); }

  FusedLoops fused_loops() const { return decoder_.fused_loops(); }

 private:
  Device& device_;
  ops::PlanFrames plan_;
  ops::StackFrames stack_;
  FrontEnd::Pass front_end_;
  Encoder::Pass encoder_;
  Decoder::Pass decoder_;
  std::optional<CtcHead::Pass> ctc_;
};

}  // namespace ocd
