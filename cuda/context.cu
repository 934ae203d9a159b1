#include <ocd/context.hpp>

#include "cuda/check.hpp"

namespace ocd {
namespace {

// Never launched. Its attributes tell which architecture's code the card would run.
__global__ void architecture_probe_kernel() {}

}  // namespace

Context::Context(CUstream_st* stream, cublasContext* cublas) : stream_(stream), cublas_(cublas) {
  int device = 0;
  int clusters = 0;
  int shared_bytes = 0;
  cudaFuncAttributes probe{};
  cuda::check(cudaGetDevice(&device), "finding the current device");
  cuda::check(
      cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
      "asking about shared memory");
  cuda::check(cudaDeviceGetAttribute(&clusters, cudaDevAttrClusterLaunch, device),
              "asking about clusters");
  cuda::check(cudaFuncGetAttributes(&probe, architecture_probe_kernel),
              "looking for code built for this card");
  limits_ = {shared_bytes, clusters != 0 && probe.ptxVersion >= 90};
}

}  // namespace ocd
