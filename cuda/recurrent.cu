// The public recurrent layer: picks a strategy, and instantiates the general one for CUDA.
#include <ocd/recurrent.hpp>

#include <optional>

#include "cuda/recurrent_tilings.hpp"
#include "cuda/rows.cuh"
#include "ops/recurrent_general.hpp"

namespace ocd {
namespace {

/// The row of kTilings that runs the layer, or none for the general strategy.
std::optional<std::size_t> choose_tiling(const DeviceLimits& limits,
                                         const RecurrentOptions& options,
                                         const RecurrentShape& shape) {
  const Index hidden = shape.hidden;
  if (options.strategy == RecurrentStrategy::general) {
    return std::nullopt;
  }
  const bool possible = options.precision == Precision::bf16 && hidden % 8 == 0 &&
                        shape.batch <= cuda::kMaxClusterBatch;
  for (std::size_t row = 0; possible && row < std::size(cuda::kTilings); ++row) {
    const auto [width, blocks] = cuda::kTilings[row];
    if (hidden <= width && (blocks == 1 || limits.clusters) &&
        (options.cluster_blocks == 0 || options.cluster_blocks == blocks)) {
      return row;
    }
  }
  ops::require(options.cluster_blocks == 0, "options.cluster_blocks: no cluster of ",
               options.cluster_blocks, " blocks runs H = ", hidden,
               " at this precision on this card");
  ops::require(
      options.strategy == RecurrentStrategy::automatic,
      "options.strategy: `cluster` expects bf16, B up to 2^19 and H a multiple of 8 up to ",
      limits.clusters ? 384 : 128, " on this card, found ",
      ops::describe(ops::real_type(options.precision)), ", B = ", shape.batch, " and H = ", hidden);
  return std::nullopt;
}

void require_aligned(const char* name, const View<const Real, 3>& view) {
  const auto offset = reinterpret_cast<std::uintptr_t>(view.data.address()) % 8;
  ops::require(offset == 0, name, ": the cluster strategy expects 8-byte alignment, found ", offset,
               " bytes past it");
}

}  // namespace

RecurrentPlan plan_recurrent(const DeviceLimits& limits, const RecurrentOptions& options,
                             const RecurrentShape& shape) {
  RecurrentPlan plan = ops::plan_general({options, shape});
  if (const auto tiling = choose_tiling(limits, options, shape)) {
    plan.strategy = RecurrentStrategy::cluster;
    plan.cluster_blocks = cuda::kTilings[*tiling].blocks;
  }
  return plan;
}

void recurrent_forward(const Context& context, const RecurrentOptions& options,
                       const RecurrentInputs& inputs, const RecurrentOutputs& outputs,
                       Bytes workspace) {
  const auto tiling = choose_tiling(context.limits(), options, ops::shape_of(inputs));
  if (tiling) {
    require_aligned("inputs.weights.recurrent", inputs.weights.recurrent);
    require_aligned("outputs.sequences", outputs.sequences);
  }
  const cuda::Backend backend(context, options.precision);
  ops::recurrent_forward(backend, options, inputs, outputs, workspace, [&](const auto& loop) {
    tiling ? cuda::cluster_forward_loop(context, *tiling, loop)
           : ops::general_forward_loop(backend, loop);
  });
}

void recurrent_backward(const Context& context, const RecurrentOptions& options,
                        const RecurrentInputs& inputs, const RecurrentOutputGradients& from,
                        const RecurrentInputGradients& to, Bytes workspace) {
  const auto tiling = choose_tiling(context.limits(), options, ops::shape_of(inputs));
  if (tiling) {
    require_aligned("inputs.weights.recurrent", inputs.weights.recurrent);
    require_aligned("from.sequences", from.sequences);
  }
  const cuda::Backend backend(context, options.precision);
  ops::recurrent_backward(backend, options, inputs, from, to, workspace, [&](const auto& loop) {
    tiling ? cuda::cluster_backward_loop(context, *tiling, loop)
           : ops::general_backward_loop(backend, loop);
  });
}

// The models use these two as well.
template void cuda::Backend::for_each_row(Index, const ops::CopyRows&) const;
template void cuda::Backend::for_each_row(Index, const ops::SumTiles&) const;

}  // namespace ocd
