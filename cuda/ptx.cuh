// All the inline PTX, behind names. Section names are those of the PTX ISA manual.
//
// Instructions that need sm_90 compile to a trap below it. The strategies never pick them there.
#pragma once

#include <ocd/view.hpp>

#include <cstdint>
#include <type_traits>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
#define OCD_HOPPER_ASM(...) __trap()
#else
#define OCD_HOPPER_ASM(...) asm volatile(__VA_ARGS__)
#endif

namespace ocd::cuda {

/// The bits of a bf16 number.
using Bf16 = std::uint16_t;

template <class T, int Rank>
__device__ auto* bf16_data(const View<T, Rank>& view) {
  return static_cast<std::conditional_t<std::is_const_v<T>, const Bf16, Bf16>*>(
      view.data.address());
}

/// Two bf16 numbers, the first in the low half.
using Pair = std::uint32_t;

__device__ __forceinline__ Pair pack(float first, float second) {
  Pair pair = 0;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

__device__ __forceinline__ Bf16 to_bf16(float value) {
  return static_cast<Bf16>(pack(value, 0));
}

__device__ __forceinline__ float unpack(Pair pair, int half) {
  return __uint_as_float(half == 0 ? pair << 16 : pair & 0xffff0000U);
}

/// Activations in one special-function instruction. Their relative error of 2^-11 is below bf16's.
struct FastMath {
  static __device__ __forceinline__ float tanh(float x) {
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
  }
  static __device__ __forceinline__ float sigmoid(float x) { return 0.5F * tanh(0.5F * x) + 0.5F; }
};

/// exp(x - maximum), with results below 2^-126 flushed to 0.
__device__ __forceinline__ float shifted_exp(float x, float maximum) {
  constexpr float kLog2E = 1.44269504F;
  x = (x - maximum) * kLog2E;
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

// Tensor cores. In an 8 x 8 matrix of bf16, lane l holds row l / 4, columns 2 (l % 4) and the next.

/// sum (16 x 8) += a (16 x 16) * b (16 x 8). `a` is its top left, bottom left, top right and bottom
/// right quarters; `b0` and `b1` are the transposes of b's halves; `sum` is two rows, 8 apart.
__device__ __forceinline__ void mma(float (&sum)[4], const Pair (&a)[4], Pair b0, Pair b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/// Loads the transposes of four 8 x 8 matrices. Lane l names row l % 8 of matrix l / 8.
__device__ __forceinline__ void load_transposed(Pair (&matrices)[4], const uint4* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
               : "r"(shared_address(row))
               : "memory");
}

__device__ __forceinline__ Pair transpose(Pair matrix) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(matrix));
  return matrix;
}

// Copies from global to shared memory that hold no register while they fly.

template <class T>
__device__ __forceinline__ void copy_async(T* shared, const void* global) {
  if constexpr (sizeof(T) == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)),
                 "l"(global)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(shared)),
                 "l"(global), "n"(sizeof(T))
                 : "memory");
  }
}

__device__ __forceinline__ void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

/// Returns when at most `Pending` of this thread's committed groups are still in flight.
template <int Pending>
__device__ __forceinline__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Clusters.

/// The address of the same shared variable in another block of the cluster.
__device__ __forceinline__ std::uint32_t peer_address([[maybe_unused]] const void* pointer,
                                                      [[maybe_unused]] int block) {
  std::uint32_t address = 0;
  OCD_HOPPER_ASM(
      "mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(pointer)),
      "r"(block));
  return address;
}

/// Arrives at the cluster's barrier without ordering any memory access, which spares a fence.
__device__ __forceinline__ void cluster_arrive() {
  OCD_HOPPER_ASM("barrier.cluster.arrive.relaxed.aligned;" :: : "memory");
}

__device__ __forceinline__ void cluster_wait() {
  OCD_HOPPER_ASM("barrier.cluster.wait.acquire.aligned;" :: : "memory");
}

/// "barrier.cluster": by default the arrival releases and the wait acquires, so every thread's
/// earlier writes are visible to the whole cluster afterwards. Too slow for the inside of a loop.
__device__ __forceinline__ void cluster_sync() {
  OCD_HOPPER_ASM("barrier.cluster.arrive;\nbarrier.cluster.wait;" :: : "memory");
}

/// An mbarrier whose phase ends when one thread has said how many bytes to expect, and they have
/// come.
struct alignas(8) ByteBarrier {
  std::uint64_t state;

  /// "membar/fence": fence.mbarrier_init releases the initialisation to the cluster, and pairs with
  /// a relaxed arrival and an acquiring wait at the cluster's barrier. Peers may send only after
  /// those.
  __device__ __forceinline__ void initialize() {
    OCD_HOPPER_ASM(
        "mbarrier.init.shared::cta.b64 [%0], 1;\n"
        "fence.mbarrier_init.release.cluster;" ::"r"(shared_address(this)) : "memory");
  }

  __device__ __forceinline__ void expect([[maybe_unused]] std::uint32_t bytes) {
    OCD_HOPPER_ASM(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
        "r"(bytes) : "memory");
  }

  /// "st.async": the store counts its bytes here with release semantics at cluster scope. This wait
  /// acquires at that scope, so the data is visible once it returns.
  __device__ __forceinline__ void wait([[maybe_unused]] std::uint32_t parity) {
    std::uint32_t done = 0;
    while (done == 0) {
      OCD_HOPPER_ASM(
          "{ .reg .pred ended;\n"
          "  mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 ended, [%1], %2;\n"
          "  selp.u32 %0, 1, 0, ended; }" : "=r"(done) : "r"(shared_address(this)),
          "r"(parity) : "memory");
    }
  }
};

/// Stores a value in a block of the cluster, and counts its bytes on a ByteBarrier of the same
/// block.
__device__ __forceinline__ void store_to_peer([[maybe_unused]] std::uint32_t address,
                                              [[maybe_unused]] uint4 value,
                                              [[maybe_unused]] std::uint32_t barrier) {
  OCD_HOPPER_ASM(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1,%2,%3,%4}, "
      "[%5];" ::"r"(address),
      "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w), "r"(barrier) : "memory");
}

__device__ __forceinline__ void store_to_peer([[maybe_unused]] std::uint32_t address,
                                              [[maybe_unused]] std::uint64_t value,
                                              [[maybe_unused]] std::uint32_t barrier) {
  OCD_HOPPER_ASM(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];" ::"r"(
          address),
      "l"(value), "r"(barrier) : "memory");
}

// Counters in global memory, by which the blocks of a cooperative grid wait for each other.

/// "Release and Acquire Patterns": whatever precedes this in causality order is visible to a thread
/// whose `load_acquire` sees the increment. By "Observation order" it may see it through other
/// threads' later increments, since they are atomic.
__device__ __forceinline__ void increment_release(std::uint32_t* counter) {
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory");
}

__device__ __forceinline__ std::uint32_t load_acquire(const std::uint32_t* counter) {
  std::uint32_t value = 0;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
  return value;
}

}  // namespace ocd::cuda

#undef OCD_HOPPER_ASM
