// Turns the status codes of CUDA and cuBLAS into exceptions.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <ocd/context.hpp>

#include "ops/message.hpp"

namespace ocd::cuda {

inline void check(cudaError_t status, const char* doing) {
  if (status != cudaSuccess) {
    cudaGetLastError();  // The exception reports it; a later call must not find it again.
    throw CudaError(message("CUDA failed while ", doing, ": ", cudaGetErrorString(status)));
  }
}

inline void check(cublasStatus_t status, const char* doing) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw CudaError(message("cuBLAS failed while ", doing, ": ", cublasGetStatusString(status)));
  }
}

}  // namespace ocd::cuda
