#include "bench/tensor.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace ocd::bench {
namespace {

constexpr int kThreads = 256;
constexpr Index kMaxBlocks = 1024;

__device__ float load(const Rows& rows, Index index) {
  switch (rows.format) {
    case Format::bf16:
      return __bfloat162float(static_cast<const __nv_bfloat16*>(rows.first)[index]);
    case Format::fp16:
      return __half2float(static_cast<const __half*>(rows.first)[index]);
    default:
      return static_cast<const float*>(rows.first)[index];
  }
}

__device__ void store(const Rows& rows, Index index, float value) {
  switch (rows.format) {
    case Format::bf16:
      static_cast<__nv_bfloat16*>(rows.first)[index] = __float2bfloat16(value);
      break;
    case Format::fp16:
      static_cast<__half*>(rows.first)[index] = __float2half(value);
      break;
    default:
      static_cast<float*>(rows.first)[index] = value;
  }
}

__device__ Index first_index() {
  return Index{blockIdx.x} * kThreads + threadIdx.x;
}

__device__ Index grid_threads() {
  return Index{gridDim.x} * kThreads;
}

unsigned blocks_for(Index count) {
  return std::clamp<Index>((count + kThreads - 1) / kThreads, 1, kMaxBlocks);
}

/// SplitMix64, scaled to [-1, 1).
__device__ float uniform(std::uint64_t counter) {
  std::uint64_t bits = counter * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return static_cast<float>(bits >> 40) * 0x1p-23F - 1;
}

__global__ void random_kernel(Rows to, Index size, float bound, std::uint64_t seed) {
  for (Index i = first_index(); i < size; i += grid_threads()) {
    store(to, i, __bfloat162float(__float2bfloat16(bound * uniform((seed << 40) + i))));
  }
}

__global__ void add_rows_kernel(Rows to, Rows from, Index count, Index width) {
  for (Index i = first_index(); i < count * width; i += grid_threads()) {
    const Index row = i / width;
    const Index to_row = to.places != nullptr ? to.places[row] : row;
    const Index from_row = from.places != nullptr ? from.places[row] : row;
    if (to_row >= 0 && from_row >= 0) {
      const Index target = to_row * to.stride + i % width;
      store(to, target, load(to, target) + load(from, from_row * from.stride + i % width));
    }
  }
}

struct Squares {
  double error = 0;
  double expected = 0;
};

__global__ void squares_kernel(Rows actual, Rows expected, Index size, Squares* total) {
  Squares squares;
  for (Index i = first_index(); i < size; i += grid_threads()) {
    const double value = load(expected, i);
    const double error = load(actual, i) - value;
    squares.error += error * error;
    squares.expected += value * value;
  }
  for (int distance = warpSize / 2; distance > 0; distance /= 2) {
    squares.error += __shfl_down_sync(~0U, squares.error, distance);
    squares.expected += __shfl_down_sync(~0U, squares.expected, distance);
  }
  if (threadIdx.x % warpSize == 0) {
    atomicAdd(&total->error, squares.error);
    atomicAdd(&total->expected, squares.expected);
  }
}

}  // namespace

const char* name_of(Format format) {
  constexpr const char* kNames[] = {"fp32", "bf16", "fp16"};
  return kNames[static_cast<int>(format)];
}

void add_rows(const Rows& to, const Rows& from, Index count, Index width) {
  add_rows_kernel<<<blocks_for(count * width), kThreads, 0, stream()>>>(to, from, count, width);
  check(cudaGetLastError());
}

Tensor Tensor::random(Format format, Index size, float bound, std::uint64_t seed) {
  Tensor tensor(format, size);
  random_kernel<<<blocks_for(size), kThreads, 0, stream()>>>(tensor.rows(0, 0), size, bound, seed);
  check(cudaGetLastError());
  return tensor;
}

Tensor Tensor::converted(Format format) const {
  Tensor copy(format, size_);
  add_rows(copy.rows(0, 0), rows(0, 0), 1, size_);
  return copy;
}

std::vector<double> Tensor::download(Index first, Index count) const {
  const Tensor part(Format::fp32, count);
  add_rows(part.rows(0, 0), rows(first, 0), 1, count);
  const std::vector<float> values = part.buffer().download<float>(0, count);
  return {values.begin(), values.end()};
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  if (actual.size() != expected.size()) {
    throw std::invalid_argument("relative_error: the tensors differ in size");
  }
  const Buffer total(sizeof(Squares));
  squares_kernel<<<blocks_for(actual.size()), kThreads, 0, stream()>>>(
      actual.rows(0, 0), expected.rows(0, 0), actual.size(), total.data<Squares>());
  check(cudaGetLastError());
  const Squares squares = total.download<Squares>(0, 1).front();
  return std::sqrt(squares.error / squares.expected);
}

}  // namespace ocd::bench
