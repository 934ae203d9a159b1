#include "host/device/gpu.hpp"

#include "cuda/check.hpp"

namespace ocd {
namespace {

using cuda::check;

/// What cuBLAS's manual recommends for Hopper. With its own workspace it allocates nothing in a
/// graph.
constexpr std::size_t kCublasWorkspaceBytes = std::size_t{32} << 20;

}  // namespace

bool Gpu::available() {
  int count = 0;
  const bool found = cudaGetDeviceCount(&count) == cudaSuccess && count > 0;
  cudaGetLastError();
  return found;
}

Gpu::Gpu(Precision precision)
    : stream_(create_stream()),
      cublas_workspace_(allocate(kCublasWorkspaceBytes)),
      cublas_(create_cublas()),
      backend_(Context(stream_.get(), cublas_.get()), precision) {}

Gpu::~Gpu() {
  cudaStreamSynchronize(stream_.get());
}

Gpu::Stream Gpu::create_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return Stream(stream);
}

Gpu::Cublas Gpu::create_cublas() const {
  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle), "starting");
  Cublas cublas(handle);
  check(cublasSetStream(handle, stream_.get()), "setting the stream");
  check(cublasSetWorkspace(handle, cublas_workspace_.data(), kCublasWorkspaceBytes),
        "setting the workspace");
  return cublas;
}

std::string Gpu::name() {
  int device = 0;
  cudaDeviceProp properties{};
  check(cudaGetDevice(&device), "finding the current device");
  check(cudaGetDeviceProperties(&properties, device), "reading the device's name");
  return properties.name;
}

Buffer Gpu::allocate(std::size_t bytes) {
  void* data = nullptr;
  check(cudaMalloc(&data, bytes), message("allocating ", bytes >> 20, " MiB").c_str());
  return {data, bytes, [](void* block) { cudaFree(block); }};
}

void Gpu::copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  if (bytes > 0) {
    check(cudaMemcpyAsync(to, from, bytes, kind, stream_.get()), "copying memory");
  }
  synchronize();
}

void Gpu::synchronize() {
  check(cudaStreamSynchronize(stream_.get()), "running kernels");
}

void Gpu::reserve_feed(std::size_t bytes) {
  if (bytes <= staging_.back().pinned.bytes().size) {
    return;
  }
  synchronize();
  for (Staging& staging : staging_) {
    void* data = nullptr;
    check(cudaMallocHost(&data, bytes), "allocating pinned memory");
    staging.pinned = {data, bytes, [](void* block) { cudaFreeHost(block); }};
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
    staging.copied.reset(event);
  }
}

void Gpu::feed(Bytes to, const std::function<void(Bytes)>& fill) {
  reserve_feed(to.size);
  Staging& staging = staging_[feeds_++ % staging_.size()];
  // This holds the host back only once it is a whole ring of batches ahead of the card.
  if (cudaEventQuery(staging.copied.get()) != cudaSuccess) {
    check(cudaEventSynchronize(staging.copied.get()), "waiting for a batch to be copied");
  }
  fill({staging.pinned.data(), to.size});
  check(cudaMemcpyAsync(to.data, staging.pinned.data(), to.size, cudaMemcpyHostToDevice,
                        stream_.get()),
        "copying a batch");
  check(cudaEventRecord(staging.copied.get(), stream_.get()), "recording an event");
}

Graph Gpu::capture(const std::function<void()>& work) {
  cudaGraph_t captured = nullptr;
  check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal),
        "starting a capture");
  try {
    work();
  } catch (...) {
    cudaStreamEndCapture(stream_.get(), &captured);
    const Owned<cudaGraph_t, cudaGraphDestroy> discarded(captured);
    throw;
  }
  check(cudaStreamEndCapture(stream_.get(), &captured), "capturing a graph");
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph.get()), "instantiating a graph");
  return {executable, cudaGraphExecDestroy};
}

void Gpu::replay(Graph& graph, const std::function<void()>& work) {
  if (!graph) {
    graph = capture(work);
  }
  check(cudaGraphLaunch(graph.get(), stream_.get()), "launching a graph");
}

}  // namespace ocd
