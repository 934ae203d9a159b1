#include "host/models/ctc_head.hpp"

namespace ocd {

using ops::flatten;

CtcHead::Pass::Pass(ops::Arena& arena, const CtcHead& head, const PassContext& context,
                    View<const Real, 3> values, View<const std::int32_t, 1> lengths,
                    const CtcTargets& targets)
    : head_(head), context_(context), values_(values), tally_(targets.tally) {
  const auto [batch, frames, width] = values.shape;
  const Index states = 2 * targets.references.tokens.shape[0] + 1;
  lattice_ = {targets.references, lengths,
              arena.take<float>({batch, frames, head.output_.shape[0]}),
              arena.take<float>({2 * batch, frames, states}), arena.take<float>({batch})};
  d_scores_ = arena.take(context.device.real_type(), lattice_.scores.shape);
}

void CtcHead::Pass::learn(View<float, 3> d_values, float* gradient) {
  Device& device = context_.device;
  const View<const Real, 2> output = head_.output_.in(context_.weights.working());
  const Index frames = values_.shape[0] * values_.shape[1];
  device.gemm({flatten(lattice_.scores), flatten(values_), output.transposed()});
  device.for_each_row(frames, ops::CtcLogSoftmax{lattice_});
  device.for_each_row(lattice_.paths.shape[0], ops::CtcPaths{lattice_});
  device.for_each_row(frames, ops::CtcGradient{lattice_, head_.weight_, d_scores_});
  device.for_each_row(1, ops::TallyCtc{lattice_, tally_});
  device.gemm({head_.output_.in(gradient), flatten(d_scores_).transposed(), flatten(values_)});
  device.gemm({flatten(d_values), flatten(d_scores_), output, true});
}

}  // namespace ocd
