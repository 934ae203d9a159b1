#include "bench/device.hpp"

#include <cublas_v2.h>

#include <cstdint>
#include <limits>
#include <string>

namespace ocd::bench {
namespace {

/// What NVIDIA recommends for Hopper. With its own workspace cuBLAS allocates nothing in a graph.
constexpr std::size_t kCublasWorkspaceBytes = std::size_t{32} << 20;

/// Lets each case reuse the memory of those before it, without a trip to the driver.
void keep_freed_memory() {
  cudaMemPool_t pool = nullptr;
  std::uint64_t threshold = std::numeric_limits<std::uint64_t>::max();
  check(cudaDeviceGetDefaultMemPool(&pool, 0));
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
}

Context make_context() {
  keep_freed_memory();
  cudaStream_t main_stream = make_stream().release();
  void* workspace = nullptr;
  check(cudaMalloc(&workspace, kCublasWorkspaceBytes));
  cublasHandle_t cublas = nullptr;
  if (cublasCreate(&cublas) != CUBLAS_STATUS_SUCCESS ||
      cublasSetStream(cublas, main_stream) != CUBLAS_STATUS_SUCCESS ||
      cublasSetWorkspace(cublas, workspace, kCublasWorkspaceBytes) != CUBLAS_STATUS_SUCCESS) {
    throw CudaError("cannot set up cuBLAS");
  }
  return Context(main_stream, cublas);
}

}  // namespace

void check(cudaError_t status, std::source_location where) {
  if (status != cudaSuccess) {
    throw CudaError(std::string(cudaGetErrorString(status)) + " at " + where.file_name() + ":" +
                    std::to_string(where.line()));
  }
}

const Context& context() {
  static const Context kContext = make_context();
  return kContext;
}

const cudaDeviceProp& device_properties() {
  static const cudaDeviceProp kProperties = [] {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, 0));
    return properties;
  }();
  return kProperties;
}

Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event));
  return Event(event);
}

Stream make_stream() {
  cudaStream_t created = nullptr;
  check(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking));
  return Stream(created);
}

Buffer::Buffer(std::size_t size) : size_(size) {
  if (size > 0) {
    void* memory = nullptr;
    check(cudaMallocAsync(&memory, size, stream()));
    memory_.reset(memory);
    clear();
  }
}

void Buffer::release(void* memory) {
  cudaFreeAsync(memory, stream());
}

void Buffer::fill(int byte) const {
  if (size_ > 0) {
    check(cudaMemsetAsync(data(), byte, size_, stream()));
  }
}

void Buffer::upload(const void* values) const {
  check(cudaMemcpyAsync(data(), values, size_, cudaMemcpyHostToDevice, stream()));
  check(cudaStreamSynchronize(stream()));
}

}  // namespace ocd::bench
