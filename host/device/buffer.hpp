#pragma once

#include <ocd/view.hpp>

#include <cstddef>
#include <memory>

struct CUgraphExec_st;  // NOLINT(readability-identifier-naming): cudaGraphExec_t points to it.

namespace ocd {

/// Owns a block of a device's memory, aligned to 256 bytes.
class Buffer {
 public:
  Buffer() = default;
  Buffer(void* data, std::size_t size, void (*release)(void*))
      : data_(data, release), size_(size) {}

  void* data() const { return data_.get(); }
  Bytes bytes() const { return {data_.get(), size_}; }

 private:
  std::unique_ptr<void, void (*)(void*)> data_{nullptr, nullptr};
  std::size_t size_ = 0;
};

/// Work that a GPU has captured, or nothing yet.
using Graph = std::shared_ptr<CUgraphExec_st>;

}  // namespace ocd
