#include "host/models/recogniser.hpp"

namespace ocd {
namespace {

ops::StackFrames plan_stacking(ops::Arena& arena, const RecogniserOptions& options,
                               const PassContext& context, const Speech& speech) {
  const auto [batch, frames, bins] = speech.frames.shape;
  const Index longest = options.augmentation.stretched(frames, context.trains ? 1 : 0);
  const Index steps = std::max<Index>(ops::ceil_div(longest, options.stack), 1);
  return {speech.frames,
          speech.frame_counts,
          speech.statistics[0].data,
          speech.statistics[1].data,
          options.augmentation,
          context.noise,
          arena.take(context.device.real_type(), {steps, batch, options.stack * bins}),
          arena.take<std::int32_t>({batch})};
}

}  // namespace

Recogniser::Recogniser(const RecogniserOptions& options, Index bins, Index vocabulary)
    : options_(options),
      encoder_(parameters_, options.encoder, options.stack * bins, options.general_only),
      decoder_(parameters_, options.decoder, encoder_.width(), vocabulary, options.general_only) {}

Recogniser::Pass::Pass(ops::Arena& arena, const Recogniser& model, const PassContext& context,
                       const Speech& speech, Index capacity)
    : device_(context.device),
      stack_(plan_stacking(arena, model.options_, context, speech)),
      encoder_(arena, model.encoder_, context, stack_.stacked, stack_.lengths),
      decoder_(arena, model.decoder_, context, encoder_.output(), stack_.lengths, capacity) {}

void Recogniser::Pass::start() {
  device_.for_each_row(stack_.stacked.shape[0] * stack_.stacked.shape[1], stack_);
  encoder_.forward();
  decoder_.start();
}

}  // namespace ocd
