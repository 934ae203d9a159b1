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
};

template <class Parameters>
void launch(const Context& context, void (*kernel)(Parameters), const Grid& grid,
            const Parameters& parameters) {
  if (grid.blocks == 0) {
    return;
  }
  ops::require(grid.blocks <= INT32_MAX, "expected under 2^31 blocks of work, found ", grid.blocks);
  if (grid.cluster > kPortableCluster) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
          "allowing large clusters");
  }
  if (grid.shared_bytes > kDefaultSharedBytes) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(grid.shared_bytes)),
          "reserving shared memory");
  }
  cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {static_cast<unsigned>(grid.cluster), 1, 1};
  const cudaLaunchConfig_t config{.gridDim = static_cast<unsigned>(grid.blocks),
                                  .blockDim = static_cast<unsigned>(grid.threads),
                                  .dynamicSmemBytes = grid.shared_bytes,
                                  .stream = context.stream(),
                                  .attrs = &cluster,
                                  .numAttrs = grid.cluster > 1 ? 1U : 0U};
  check(cudaLaunchKernelEx(&config, kernel, parameters), "launching a kernel");
}

}  // namespace ocd::cuda
