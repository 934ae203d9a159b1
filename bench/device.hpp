// The stream that every benchmark runs on, and memory on it.
#pragma once

#include <cuda_runtime_api.h>
#include <ocd/context.hpp>
#include <ocd/view.hpp>

#include <cstddef>
#include <memory>
#include <source_location>
#include <vector>

namespace ocd::bench {

/// Throws CudaError unless the call succeeded.
void check(cudaError_t status, std::source_location where = std::source_location::current());

/// A non-blocking stream and a cuBLAS handle bound to it. They last as long as the process.
const Context& context();

inline cudaStream_t stream() {
  return context().stream();
}

const cudaDeviceProp& device_properties();

/// Owns a CUDA or cuDNN handle, given the function that destroys it.
template <class Handle, auto Destroy>
struct Destroyer {
  using pointer = Handle;  // NOLINT(readability-identifier-naming): unique_ptr looks for it.
  void operator()(Handle handle) const { Destroy(handle); }
};
template <class Handle, auto Destroy>
using Owned = std::unique_ptr<void, Destroyer<Handle, Destroy>>;

using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Stream = Owned<cudaStream_t, cudaStreamDestroy>;

Event make_event();
Stream make_stream();

/// Device memory from the stream's pool. It starts as zeros.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t size);

  template <class T>
  explicit Buffer(const std::vector<T>& values) : Buffer(values.size() * sizeof(T)) {
    upload(values.data());
  }

  template <class T = void>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }
  std::size_t size() const { return size_; }
  Bytes bytes() const { return {data(), size_}; }

  void clear() const { fill(0); }

  /// Sets every bit, so that what is not written afterwards reads as NaN or -1.
  void poison() const { fill(0xFF); }

  /// Copies `count` elements, from element `first`, to the host.
  template <class T>
  std::vector<T> download(Index first, Index count) const {
    return download_rows<T>(first, 1, count, count);
  }

  /// Likewise for `rows` runs of `width` elements that begin `stride` apart.
  template <class T>
  std::vector<T> download_rows(Index first, Index rows, Index width, Index stride) const {
    std::vector<T> values(rows * width);
    check(cudaMemcpy2DAsync(values.data(), width * sizeof(T), data<T>() + first, stride * sizeof(T),
                            width * sizeof(T), rows, cudaMemcpyDeviceToHost, stream()));
    check(cudaStreamSynchronize(stream()));
    return values;
  }

 private:
  static void release(void* memory);
  void fill(int byte) const;
  void upload(const void* values) const;

  Owned<void*, release> memory_;
  std::size_t size_ = 0;
};

}  // namespace ocd::bench
