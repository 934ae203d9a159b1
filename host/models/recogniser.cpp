#include "host/models/recogniser.hpp"

namespace ocd {
namespace {

ops::PlanFrames plan_frames(ops::Arena& arena, const RecogniserOptions& options,
                            const Spectrum& spectrum, const ops::Noise& noise,
                            const Speech& speech) {
  const Index batch = speech.frames.shape[0];
  return {{speech.frame_counts, options.augmentation, noise, arena.take<ops::Distortion>({batch}),
           arena.take<float>({batch, spectrum.bins}), arena.take<float>({batch, spectrum.bins}),
           arena.take<float>({batch, spectrum.bins})},
          speech.statistics,
          spectrum.own_means,
          spectrum.axis,
          options.stack,
          arena.take<std::int32_t>({batch})};
}

ops::StackFrames plan_stacking(ops::Arena& arena, const RecogniserOptions& options,
                               const PassContext& context, const ops::FramePlan& plan,
                               View<const float, 3> input) {
  const auto [batch, frames, bins] = input.shape;
  const Index longest = context.trains ? options.augmentation.longest(frames) : frames;
  const Index steps = std::max<Index>(ops::ceil_div(longest, options.stack), 1);
  const int orders = 1 + options.deltas;
  return {plan, input, orders,
          arena.take(context.device.real_type(), {steps, batch, options.stack * bins * orders})};
}

}  // namespace

Recogniser::Recogniser(const RecogniserOptions& options, const Spectrum& spectrum, Index vocabulary)
    : options_(options),
      spectrum_(spectrum),
      front_end_(parameters_, options.front_end, options.stack * spectrum.bins, 1 + options.deltas,
                 options.encoder.norm_group, options.general_only),
      encoder_(parameters_, options.encoder, front_end_.width(), options.general_only),
      decoder_(parameters_, options.decoder, encoder_.width(), vocabulary, options.general_only) {
  if (options.ctc_weight > 0) {
    ctc_.emplace(parameters_, encoder_.width(), vocabulary, options.ctc_weight);
  }
}

Recogniser::Pass::Pass(ops::Arena& arena, const Recogniser& model, const PassContext& context,
                       const Speech& speech, const DecoderRows& rows,
                       const std::optional<CtcTargets>& ctc)
    : device_(context.device),
      plan_(plan_frames(arena, model.options_, model.spectrum_, context.noise, speech)),
      stack_(plan_stacking(arena, model.options_, context, plan_.plan, speech.frames)),
      front_end_(arena, model.front_end_, context, {stack_.stacked, plan_.lengths}),
      encoder_(arena, model.encoder_, context, front_end_.output().values,
               front_end_.output().lengths, !model.front_end_.empty()),
      decoder_(arena, model.decoder_, context, encoder_.output(), front_end_.output().lengths,
               rows) {
  if (model.ctc_ && ctc) {
    ctc_.emplace(arena, *model.ctc_, context, encoder_.output(), front_end_.output().lengths, *ctc);
  }
}

void Recogniser::Pass::start() {
  device_.for_each_row(plan_.lengths.size(), plan_);
  device_.for_each_row(stack_.stacked.shape[0] * stack_.stacked.shape[1], stack_);
  front_end_.forward();
  encoder_.forward();
  decoder_.start();
}

void Recogniser::Pass::backward(const ops::Trajectory& trajectory, Index steps, float* gradient) {
  const View<float, 3> d_values = decoder_.backward(trajectory, steps, gradient);
  if (ctc_) {
    ctc_->learn(d_values, gradient);
  }
  front_end_.backward(encoder_.backward(d_values, gradient), gradient);
}

}  // namespace ocd
