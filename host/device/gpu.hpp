// One GPU's stream, cuBLAS handle and staging memory. Device says what each call does.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>

#include "cuda/backend.hpp"
#include "host/device/buffer.hpp"

namespace ocd {

class Gpu {
 public:
  static bool available();

  explicit Gpu(Precision precision);
  ~Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  static std::string name();
  const cuda::Backend& backend() const { return backend_; }
  const Context& context() const { return backend_.context(); }

  static Buffer allocate(std::size_t bytes);
  void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind);
  void synchronize();
  void reserve_feed(std::size_t bytes);
  void feed(Bytes to, const std::function<void(Bytes)>& fill);
  void replay(Graph& graph, const std::function<void()>& work);

 private:
  template <class Handle, auto Destroy>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>,
                                std::integral_constant<decltype(Destroy), Destroy>>;
  using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
  using Cublas = Owned<cublasHandle_t, cublasDestroy>;

  struct Staging {
    Buffer pinned;
    Owned<cudaEvent_t, cudaEventDestroy> copied;
  };

  static Stream create_stream();
  Cublas create_cublas() const;
  Graph capture(const std::function<void()>& work);

  Stream stream_;
  Buffer cublas_workspace_;
  Cublas cublas_;
  cuda::Backend backend_;
  std::array<Staging, 3> staging_;
  std::size_t feeds_ = 0;
};

}  // namespace ocd
