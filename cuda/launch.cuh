// Launches a kernel that takes one parameter struct.
#pragma once

#include <ocd/context.hpp>
#include <ocd/view.hpp>

#include <cstddef>

#include "cuda/check.hpp"
#include "ops/checks.hpp"

namespace ocd::cuda {

constexpr int kPortableCluster = 8;
/// Past 48 KiB in all, a kernel must opt in. Those with dynamic memory have under 8 KiB that is
/// static.
constexpr std::size_t kDefaultSharedBytes = std::size_t{40} * 1024;

struct Grid {
  Index blocks;
  int threads;
  int cluster = 1;
  std::size_t shared_bytes = 0;
  /// All the blocks are resident at once, or the launch fails. Not for clusters.
  bool cooperative = false;
};

/// Opts a kernel in to what its grid needs, and calls `use` with the launch's configuration.
template <class Parameters, class Use>
void with_configuration(const Context& context, void (*kernel)(Parameters), const Grid& grid,
                        const Use& use) {
  ops::require(grid.blocks <= INT32_MAX, "expected under 2^31 blocks of work, found ", grid.blocks);
  if (grid.cluster > kPortableCluster) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
          "allowing large clusters");
  }
  if (grid.shared_bytes > kDefaultSharedBytes) {
    // Always the most there is, so that no launch undoes what another thread or a graph relies on.
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), "reading a kernel's attributes");
    check(cudaFuncSetAttribute(
              kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
              static_cast<int>(context.limits().shared_bytes - attributes.sharedSizeBytes)),
          "reserving shared memory");
  }
  cudaLaunchAttribute attribute{};
  if (grid.cooperative) {
    attribute.id = cudaLaunchAttributeCooperative;
    attribute.val.cooperative = 1;
  } else {
    attribute.id = cudaLaunchAttributeClusterDimension;
    attribute.val.clusterDim = {static_cast<unsigned>(grid.cluster), 1, 1};
  }
  use(cudaLaunchConfig_t{.gridDim = static_cast<unsigned>(grid.blocks),
                         .blockDim = static_cast<unsigned>(grid.threads),
                         .dynamicSmemBytes = grid.shared_bytes,
                         .stream = context.stream(),
                         .attrs = &attribute,
                         .numAttrs = grid.cooperative || grid.cluster > 1 ? 1U : 0U});
}

template <class Parameters>
void launch(const Context& context, void (*kernel)(Parameters), const Grid& grid,
            const Parameters& parameters) {
  if (grid.blocks > 0) {
    with_configuration(context, kernel, grid, [&](const cudaLaunchConfig_t& configuration) {
      check(cudaLaunchKernelEx(&configuration, kernel, parameters), "launching a kernel");
    });
  }
}

/// How many of the grid's clusters the card can run at once: 0 if it refuses their size.
template <class Parameters>
int resident_clusters(const Context& context, void (*kernel)(Parameters), const Grid& grid) {
  int clusters = 0;
  with_configuration(context, kernel, grid, [&](const cudaLaunchConfig_t& configuration) {
    if (cudaOccupancyMaxActiveClusters(&clusters, kernel, &configuration) != cudaSuccess) {
      cudaGetLastError();
      clusters = 0;
    }
  });
  return clusters;
}

}  // namespace ocd::cuda
