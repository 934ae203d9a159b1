// The decoder's whole loop as one persistent kernel each way. They belong to ocd::ocd.
//
// Both need Hopper and bf16, widths that divide among a cluster's blocks, at most 16 location taps,
// and room in its shared memory for a sequence's keys and a step's scores. Otherwise they do
// nothing and return false. Their arrays are those of the general strategy, so each can follow or
// precede it.
#pragma once

#include <ocd/context.hpp>

#include "ops/model/decoder_loop.hpp"
#include "ops/model/roll_in.hpp"

namespace ocd::cuda {

/// Takes every step of a trajectory that has been started.
bool cluster_decoder_forward(const Context& context, const ops::DecoderLoop& loop,
                             const ops::Chooser& chooser, const ops::FusedExpert& expert);

/// `steps` is the trajectory's. Uses all the rows of the gradients' `scorer` and `filter`.
bool cluster_decoder_backward(const Context& context, const ops::DecoderLoop& loop,
                              View<const std::int32_t, 1> steps,
                              const ops::DecoderLoopGradients& to);

}  // namespace ocd::cuda
