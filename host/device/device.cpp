#include "host/device/device.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "host/common/counted.hpp"
#include "host/common/error.hpp"
#include "ops/recurrent_layer.hpp"

#if OCD_WITH_CUDA
#include "cuda/conv_lstm.hpp"
#include "cuda/decoder_cluster.hpp"
#include "host/device/gpu.hpp"
#endif

namespace ocd {
namespace {

Buffer allocate_on_host(std::size_t bytes) {
  constexpr Index kAlignment = 256;
  void* const data =
      std::aligned_alloc(kAlignment, ops::round_up(static_cast<Index>(bytes) + 1, kAlignment));
  if (data == nullptr) {
    throw std::runtime_error(message("out of memory while allocating ", bytes >> 20, " MiB"));
  }
  return {data, bytes, std::free};
}

void copy_on_host(void* to, const void* from, std::size_t bytes) {
  std::copy_n(static_cast<const char*>(from), bytes, static_cast<char*>(to));
}

}  // namespace

#if OCD_WITH_CUDA

bool Device::cuda_available() {
  return Gpu::available();
}

Device::Device(DeviceKind kind, Precision precision) : precision_(Precision::fp32) {
  if (kind == DeviceKind::cuda) {
    if (!cuda_available()) {
      throw InputError("no CUDA device was found; check `nvidia-smi`, or use --device cpu");
    }
    gpu_ = std::make_shared<Gpu>(precision);
    precision_ = precision;
  }
}

const cuda::Backend& Device::backend() const {
  return gpu_->backend();
}

#else

bool Device::cuda_available() {
  return false;
}

Device::Device(DeviceKind kind, Precision /*precision*/) : precision_(Precision::fp32) {
  if (kind == DeviceKind::cuda) {
    throw InputError("this program was built without CUDA; rebuild with nvcc, or use --device cpu");
  }
}

#endif

std::string Device::name() const {
  return OCD_GPU_OR_CPU(Gpu::name(), "CPU (" + counted(omp_get_max_threads(), "thread") + ")");
}

RealType Device::real_type() const {
  return ops::real_type(precision_);
}

Buffer Device::allocate(std::size_t bytes) {
  return OCD_GPU_OR_CPU(Gpu::allocate(bytes), allocate_on_host(bytes));
}

void Device::upload(void* to, const void* from, std::size_t bytes) {
  OCD_GPU_OR_CPU(gpu_->copy(to, from, bytes, cudaMemcpyHostToDevice),
                 copy_on_host(to, from, bytes));
}

void Device::download(void* to, const void* from, std::size_t bytes) {
  OCD_GPU_OR_CPU(gpu_->copy(to, from, bytes, cudaMemcpyDeviceToHost),
                 copy_on_host(to, from, bytes));
}

void Device::synchronize() {
  OCD_GPU_OR_CPU(gpu_->synchronize(), void());
}

void Device::feed(Bytes to, const std::function<void(Bytes)>& fill) {
  OCD_GPU_OR_CPU(gpu_->feed(to, fill), fill(to));
}

void Device::reserve_feed([[maybe_unused]] std::size_t bytes) {
  OCD_GPU_OR_CPU(gpu_->reserve_feed(bytes), void());
}

void Device::replay([[maybe_unused]] Graph& graph, const std::function<void()>& work) {
  OCD_GPU_OR_CPU(gpu_->replay(graph, work), work());
}

Index Device::padded(Index extent) const {
  const auto grain = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(extent)) / 4);
  return gpu_ ? ops::round_up(extent, std::max<Index>(grain, 1)) : extent;
}

bool Device::fused_conv_lstm_forward([[maybe_unused]] const ops::ConvLstmLoop& loop,
                                     [[maybe_unused]] View<Real, 3> output) {
  return OCD_GPU_OR_CPU(cuda::tiled_conv_lstm_forward(context(), loop, output), false);
}

bool Device::fused_conv_lstm_backward([[maybe_unused]] const ops::ConvLstmLoop& loop,
                                      [[maybe_unused]] View<const Real, 3> d_output) {
  return OCD_GPU_OR_CPU(cuda::tiled_conv_lstm_backward(context(), loop, d_output), false);
}

void Device::gemm(const ops::Gemm& gemm) {
  OCD_GPU_OR_CPU(backend().gemm(gemm), cpu::Backend::gemm(gemm));
}

void Device::clear(Bytes bytes) {
  OCD_GPU_OR_CPU(backend().clear(bytes), cpu::Backend::clear(bytes));
}

bool Device::fused_decoder_forward([[maybe_unused]] const ops::DecoderLoop& loop,
                                   [[maybe_unused]] const ops::Chooser& chooser,
                                   [[maybe_unused]] const ops::FusedExpert& expert) {
  return OCD_GPU_OR_CPU(cuda::cluster_decoder_forward(context(), loop, chooser, expert), false);
}

bool Device::fused_decoder_backward([[maybe_unused]] const ops::DecoderLoop& loop,
                                    [[maybe_unused]] View<const std::int32_t, 1> steps,
                                    [[maybe_unused]] const ops::DecoderLoopGradients& to) {
  return OCD_GPU_OR_CPU(cuda::cluster_decoder_backward(context(), loop, steps, to), false);
}

Index Device::longest(const View<const std::int32_t, 1>& lengths, Index padded) const {
  return OCD_GPU_OR_CPU(cuda::Backend::longest(lengths, padded),
                        cpu::Backend::longest(lengths, padded));
}

}  // namespace ocd
