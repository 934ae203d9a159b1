// Where operations run, and how they fail.
//
// An operation only enqueues work on the context's stream. It never allocates, synchronises or
// reads back, so it can be captured in a CUDA graph. All its views and bytes are device memory. It
// throws std::invalid_argument for a bad shape, before it enqueues anything.
#pragma once

#include <cstdint>
#include <stdexcept>

struct CUstream_st;    // NOLINT(readability-identifier-naming): cudaStream_t points to it.
struct cublasContext;  // NOLINT(readability-identifier-naming): cublasHandle_t points to it.

namespace ocd {

enum class Precision : std::uint8_t {
  fp32,  ///< fp32 tensors and true fp32 products.
  tf32,  ///< fp32 tensors; matrix products round their operands to TF32.
  bf16,  ///< bf16 tensors; fp32 accumulation, biases, cell state and weight gradients.
};

/// The CUDA runtime or cuBLAS refused a call.
class CudaError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What the choice of a strategy may depend on, besides the shape.
struct DeviceLimits {
  std::int64_t shared_bytes = 0;  ///< The most shared memory that a block may have.
  bool clusters = false;  ///< The card has thread-block clusters, and the build has code for them.
  bool large_clusters = false;  ///< It can run a cluster of 16 blocks that take an SM each.
  int cooperative_blocks = 0;   ///< The most blocks of a cooperative launch, at an SM each.
};

/// Borrows a stream and a cuBLAS handle of the current device. Only the recurrent layers need the
/// handle. They restore its stream, pointer mode and math mode before they return. Bind the handle
/// to the same stream if you gave it a workspace, since cuBLAS drops that when the stream changes.
class Context {
 public:
  explicit Context(CUstream_st* stream, cublasContext* cublas = nullptr);

  CUstream_st* stream() const { return stream_; }
  cublasContext* cublas() const { return cublas_; }
  const DeviceLimits& limits() const { return limits_; }

 private:
  CUstream_st* stream_;
  cublasContext* cublas_;
  DeviceLimits limits_;
};

}  // namespace ocd
