// One exchange in each round of a persistent kernel's loop: blocks write into each other's shared
// memory, and each waits for the bytes that it is due.
//
// Nothing tells a sender that the memory is free. The kernel must imply it, as for a Mailbox.
#pragma once

#include "cuda/ptx.cuh"
#include "cuda/shared_pool.cuh"
#include "cuda/teams.cuh"

namespace ocd::cuda {

/// Neighbouring blocks of the cluster.
struct Receivers {
  int first;
  int count;
};

class Channel {
 public:
  Channel() = default;
  explicit Channel(SharedLayout& layout) : state_(layout.take<State>(1)) {}

  /// One thread calls this, before the cluster's first barrier. `bytes` come in each round: not 0.
  __device__ void open(int bytes) const {
    state_[0].bytes = bytes;
    state_[0].barrier.initialize();
    state_[0].barrier.expect(bytes);
  }

  template <class Message>
  __device__ void send(int block, const void* slot, Message message) const {
    store_to_peer(peer_address(slot, block), message, peer_address(&state_[0].barrier, block));
  }

  /// The whole warp calls this. Each lane has one value of a 16-byte message, as a float or a Bf16,
  /// and `slot` is that value's place. The lanes of a message pool it, and then divide its
  /// receivers.
  template <class T>
  __device__ void publish(T* slot, float value, Receivers to) const {
    constexpr int kLanes = sizeof(uint4) / sizeof(T);
    const std::uint32_t word =
        kLanes == 4 ? __float_as_uint(value) : pack(value, __shfl_down_sync(kAllLanes, value, 1));
    const auto pooled = [&](int k) { return __shfl_sync(kAllLanes, word, k * kLanes / 4, kLanes); };
    const uint4 message{pooled(0), pooled(1), pooled(2), pooled(3)};
    const int place = lane_index() % kLanes;
#pragma unroll 1
    for (int k = place; k < to.count; k += kLanes) {
      send(to.first + k, slot - place, message);
    }
  }

  /// Every thread of the block calls this once in each round, counting from 0.
  __device__ void receive(int round) const {
    state_[0].barrier.wait(round & 1);
    if (threadIdx.x == 0) {
      state_[0].barrier.expect(state_[0].bytes);
    }
    __syncwarp();
  }

 private:
  struct State {
    ByteBarrier barrier;
    int bytes;
  };

  Shared<State> state_;
};

}  // namespace ocd::cuda
