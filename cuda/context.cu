#include <ocd/context.hpp>

#include "cuda/check.hpp"
#include "cuda/launch.cuh"

namespace ocd {
namespace {

constexpr int kLargeCluster = 16;

// Never launched. Its attributes tell which architecture's code the card would run, and its
// occupancy how large a cluster may be.
__global__ void probe_kernel(int /*unused*/) {}

int device_attribute(cudaDeviceAttr attribute, const char* asking) {
  int device = 0;
  int value = 0;
  cuda::check(cudaGetDevice(&device), "finding the current device");
  cuda::check(cudaDeviceGetAttribute(&value, attribute, device), asking);
  return value;
}

}  // namespace

Context::Context(CUstream_st* stream, cublasContext* cublas) : stream_(stream), cublas_(cublas) {
  limits_.shared_bytes =
      device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, "asking about shared memory");
  if (device_attribute(cudaDevAttrCooperativeLaunch, "asking about cooperative launches") != 0) {
    limits_.cooperative_blocks = device_attribute(cudaDevAttrMultiProcessorCount, "counting SMs");
  }
  cudaFuncAttributes probe{};
  cuda::check(cudaFuncGetAttributes(&probe, probe_kernel), "looking for code built for this card");
  limits_.clusters = device_attribute(cudaDevAttrClusterLaunch, "asking about clusters") != 0 &&
                     probe.ptxVersion >= 90;
  // A block that has all the shared memory has an SM to itself.
  const cuda::Grid large{.blocks = kLargeCluster,
                         .threads = 1,
                         .cluster = kLargeCluster,
                         .shared_bytes = static_cast<std::size_t>(limits_.shared_bytes)};
  limits_.large_clusters =
      limits_.clusters && cuda::resident_clusters(*this, probe_kernel, large) > 0;
}

}  // namespace ocd
