// The public recurrent layer: picks a strategy, and instantiates the general one for CUDA.
#include <ocd/recurrent.hpp>

#include <optional>

#include "cuda/recurrent_crews.hpp"
#include "cuda/rows.cuh"
#include "ops/recurrent_general.hpp"
#include "ops/recurrent_padding.hpp"

namespace ocd {
namespace {

/// Whether the options ask for the tiling, or leave the choice open, and the card can run it.
bool is_offered(const cuda::Tiling& tiling, const DeviceLimits& limits,
                const RecurrentOptions& options) {
  const bool forced = options.cluster_blocks != 0;
  if (forced && options.cluster_blocks != tiling.blocks) {
    return false;
  }
  const bool named = options.strategy == tiling.strategy;
  const bool open = options.strategy == RecurrentStrategy::automatic;
  if (tiling.strategy == RecurrentStrategy::grid) {
    return (named || (open && !forced)) && tiling.blocks <= limits.cooperative_blocks;
  }
  return (named || open) && (tiling.blocks == 1 || limits.clusters) &&
         (tiling.blocks <= cuda::kPortableCluster || limits.large_clusters || forced);
}

bool takes(const cuda::Tiling& tiling, const RecurrentOptions& options,
           const RecurrentShape& shape) {
  const bool better_left = tiling.strategy == RecurrentStrategy::grid &&
                           options.strategy == RecurrentStrategy::automatic &&
                           shape.batch > cuda::kMaxAutomaticGridBatch;
  return options.precision == Precision::bf16 && shape.hidden <= tiling.width &&
         shape.batch < cuda::kMaxStepUnits / tiling.width && !better_left;
}

/// The row of kTilings that runs the layer, or none for the general strategy.
std::optional<std::size_t> choose_tiling(const DeviceLimits& limits,
                                         const RecurrentOptions& options,
                                         const RecurrentShape& shape) {
  if (options.strategy == RecurrentStrategy::general) {
    return std::nullopt;
  }
  int widest = 0;
  for (std::size_t row = 0; row < std::size(cuda::kTilings); ++row) {
    if (const cuda::Tiling& tiling = cuda::kTilings[row]; is_offered(tiling, limits, options)) {
      if (takes(tiling, options, shape)) {
        return row;
      }
      widest = ops::max(widest, tiling.width);
    }
  }
  ops::require(options.cluster_blocks == 0, "options.cluster_blocks: no ", options.cluster_blocks,
               " blocks run H = ", shape.hidden, " with this strategy and precision on this card");
  ops::require(options.strategy == RecurrentStrategy::automatic, "options.strategy: `",
               options.strategy == RecurrentStrategy::grid ? "grid" : "cluster",
               "` expects bf16, B under 2^18 and H up to ", widest, " on this card, found ",
               ops::describe(ops::real_type(options.precision)), ", B = ", shape.batch,
               " and H = ", shape.hidden);
  return std::nullopt;
}

struct PersistentWorkspace {
  ops::Padding padding;
  cuda::Crews crews;
  Bytes shared_with_general;

  PersistentWorkspace(ops::Arena& arena, const ops::RecurrentLayer& layer,
                      const DeviceLimits& limits, std::size_t tiling)
      : padding(arena, layer),
        crews(arena, layer, limits, tiling),
        shared_with_general(arena.take_bytes(ops::plan_general(padding.layer()).workspace_bytes)) {}
};

}  // namespace

RecurrentPlan plan_recurrent(const DeviceLimits& limits, const RecurrentOptions& options,
                             const RecurrentShape& shape) {
  const ops::RecurrentLayer layer(options, shape);
  RecurrentPlan plan = ops::plan_general(layer);
  if (const auto tiling = choose_tiling(limits, options, shape)) {
    plan.strategy = cuda::kTilings[*tiling].strategy;
    plan.cluster_blocks = cuda::kTilings[*tiling].blocks;
  }
  // The memory must also do for a smaller batch, which may be persistent where this one is not.
  if (const auto tiling = choose_tiling(limits, options, {.hidden = shape.hidden})) {
    ops::Arena arena;
    const PersistentWorkspace work(arena, layer, limits, *tiling);
    plan.tape_bytes = ops::plan_general(work.padding.layer()).tape_bytes;
    plan.workspace_bytes = arena.used();
  }
  return plan;
}

void recurrent_forward(const Context& context, const RecurrentOptions& options,
                       const RecurrentInputs& inputs, const RecurrentOutputs& outputs,
                       Bytes workspace) {
  const cuda::Backend backend(context, options.precision);
  const ops::RecurrentLayer layer = ops::checked_layer(options, inputs, outputs);
  const auto tiling = choose_tiling(context.limits(), options, layer);
  if (!tiling) {
    ops::general_forward(backend, {layer, inputs, outputs, workspace});
    return;
  }
  auto work =
      ops::carve<PersistentWorkspace>(workspace, "workspace", layer, context.limits(), *tiling);
  ops::Padding& padding = work.padding;
  const ops::ForwardLoop loop(padding.layer(), padding.pad(inputs), padding.pad(outputs),
                              work.shared_with_general);
  padding.around(backend, [&] {
    ops::forward_pass(backend, loop,
                      [&] { cuda::persistent_forward_loop(context, work.crews, loop); });
  });
}

void recurrent_backward(const Context& context, const RecurrentOptions& options,
                        const RecurrentInputs& inputs, const RecurrentOutputGradients& from,
                        const RecurrentInputGradients& to, Bytes workspace) {
  const cuda::Backend backend(context, options.precision);
  const ops::RecurrentLayer layer = ops::checked_layer(options, inputs, from, to);
  const auto tiling = choose_tiling(context.limits(), options, layer);
  if (!tiling) {
    ops::general_backward(backend, {layer, inputs, from, to.initial, workspace}, to);
    return;
  }
  auto work =
      ops::carve<PersistentWorkspace>(workspace, "workspace", layer, context.limits(), *tiling);
  ops::Padding& padding = work.padding;
  const RecurrentInputGradients padded_to = padding.pad(to);
  const ops::BackwardLoop loop(padding.layer(), padding.pad(inputs), padding.pad(from),
                               padded_to.initial, work.shared_with_general);
  padding.around(backend, [&] {
    ops::backward_pass(backend, loop, padded_to,
                       [&] { cuda::persistent_backward_loop(context, work.crews, loop); });
  });
}

// The models use these two as well.
template void cuda::Backend::for_each_row(Index, const ops::CopyRows&) const;
template void cuda::Backend::for_each_row(Index, const ops::SumTiles&) const;

}  // namespace ocd
