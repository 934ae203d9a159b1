// The public softmax-KL loss: picks a strategy, and instantiates the general one for CUDA.
#include <ocd/loss.hpp>

#include <bit>
#include <optional>

#include "cuda/loss_resident.cuh"
#include "cuda/rows.cuh"

namespace ocd::cuda {
namespace {

constexpr Index kVectorBytes = sizeof(uint4);
constexpr Index kMaxPartBytes = Index{128} << 10;
constexpr Index kOtherSharedBytes = 1024;  ///< Covers the kernel's static shared memory.

/// The most vectors that any row touches, or none if a gradient row is aligned unlike its logits.
std::optional<Index> vectors_per_row(const ops::LossProblem& problem) {
  const View<const Real, 3> logits = problem.logits;
  const View<const Real, 3> gradient = problem.outputs.gradient ? problem.outputs.gradient : logits;
  const Index size = size_of(logits.data.type());
  const auto start = [](const View<const Real, 3>& view) {
    return reinterpret_cast<std::uintptr_t>(view.data.address()) % 16;
  };
  bool alike = start(logits) == start(gradient);
  bool aligned = start(logits) == 0;
  for (int axis = 0; axis < 2; ++axis) {
    if (logits.shape[axis] > 1) {
      alike = alike && (logits.strides[axis] - gradient.strides[axis]) * size % 16 == 0;
      aligned = aligned && logits.strides[axis] * size % 16 == 0;
    }
  }
  if (!alike) {
    return std::nullopt;
  }
  return ops::ceil_div(logits.shape[2] * size + (aligned ? 0 : 16 - size), 16);
}

Index max_part_bytes(const DeviceLimits& limits) {
  return ops::min(kMaxPartBytes, limits.shared_bytes - kOtherSharedBytes);
}

Index max_blocks(const DeviceLimits& limits) {
  return limits.clusters ? kPortableCluster : 1;
}

/// Small parts let several rows share a multiprocessor, so that one loads while another computes.
Spread choose_spread(const DeviceLimits& limits, Index vectors) {
  constexpr Index kPreferredPart = 2048;
  constexpr Index kPerThread = 8;
  const auto power_of_two = [](Index least) {
    return static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(least)));
  };
  const Index blocks =
      ops::min(power_of_two(ops::ceil_div(vectors, kPreferredPart)), max_blocks(limits));
  const Index part = ops::ceil_div(vectors, blocks);
  const Index threads =
      ops::clamp<Index>(power_of_two(ops::ceil_div(part, kPerThread)),
                        ops::min<Index>(power_of_two(part), kWarp), kMaxLossThreads);
  return {static_cast<int>(blocks), static_cast<int>(part), static_cast<int>(threads)};
}

void launch_resident(const Context& context, const ResidentLoss& parameters) {
  const auto& [problem, spread] = parameters;
  const int block_rows = spread.packed() ? kPackedThreads / spread.threads : 1;
  launch(context,
         problem.logits.data.type() == RealType::bf16 ? softmax_kl_resident_kernel<RealType::bf16>
                                                      : softmax_kl_resident_kernel<RealType::fp32>,
         {ops::ceil_div(problem.rows(), block_rows) * spread.blocks, block_rows * spread.threads,
          spread.blocks, sizeof(uint4) * block_rows * spread.vectors},
         parameters);
}

}  // namespace
}  // namespace ocd::cuda

namespace ocd {

void softmax_kl(const Context& context, const LossOptions& options, View<const Real, 3> logits,
                const TargetSets& targets, const LossOutputs& outputs) {
  const ops::LossProblem problem{options, logits, targets, outputs};
  problem.check();
  const DeviceLimits& limits = context.limits();
  const std::optional<Index> vectors = cuda::vectors_per_row(problem);
  const Index bytes = vectors.value_or(0) * cuda::kVectorBytes;
  const Index room = cuda::max_blocks(limits) * cuda::max_part_bytes(limits);
  if (options.strategy == LossStrategy::resident) {
    ops::require(vectors.has_value(),
                 "options.strategy: `resident` expects each gradient row to be aligned as its "
                 "logits are, found one that is not");
    ops::require(bytes <= room, "options.strategy: `resident` expects rows that span at most ",
                 room, " bytes between 16-byte boundaries on this card, found ", bytes);
  }
  if (vectors && bytes <= room && options.strategy != LossStrategy::general) {
    cuda::launch_resident(context, {problem, cuda::choose_spread(limits, *vectors)});
  } else {
    cuda::Backend(context).for_each_row(problem.rows(), ops::GeneralLoss{problem});
  }
}

}  // namespace ocd
