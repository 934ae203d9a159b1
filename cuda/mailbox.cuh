// How the blocks of a persistent kernel pass each other their results, round after round.
#pragma once

#include "cuda/ptx.cuh"

namespace ocd::cuda {

/// In shared memory: `Slots` messages of 16 bytes, all of which are sent exactly once a round.
///
/// Rounds alternate between two buffers, and nothing tells a sender that a buffer is free. The
/// kernel must imply it: whatever a warp sends in round r + 2 must depend on a message of round r +
/// 1 that the receiver could send only after all its warps had read round r. The same chain keeps a
/// barrier from running a phase ahead of a slow warp.
///
/// A cluster of one block needs no barriers of its own, and so also runs on cards without clusters.
template <int Blocks, int Slots>
struct Mailbox {
  uint4 slots[2][Slots];
  ByteBarrier arrived[2];

  /// Every thread of the cluster calls this before its first `send`.
  __device__ void open() {
    if constexpr (Blocks > 1) {
      if (threadIdx.x == 0) {
        for (ByteBarrier& barrier : arrived) {
          barrier.initialize();
          barrier.expect(sizeof(slots[0]));
        }
      }
      __syncwarp();
      cluster_arrive();
      cluster_wait();
    }
  }

  __device__ void send(int round, int block, int slot, uint4 message) {
    if constexpr (Blocks > 1) {
      store_to_peer(peer_address(&slots[round & 1][slot], block), message,
                    peer_address(&arrived[round & 1], block));
    } else {
      slots[round & 1][slot] = message;
    }
  }

  /// Every thread of the block calls this once for each round, in order.
  __device__ const uint4* receive(int round) {
    if constexpr (Blocks > 1) {
      arrived[round & 1].wait(round >> 1 & 1);
      if (threadIdx.x == 0) {
        arrived[round & 1].expect(sizeof(slots[0]));
      }
      __syncwarp();
    } else {
      __syncthreads();
    }
    return slots[round & 1];
  }

  /// Keeps every block alive until its peers have had all that it sent.
  __device__ void close() {
    if constexpr (Blocks > 1) {
      __syncwarp();
      cluster_arrive();
      cluster_wait();
    }
  }
};

}  // namespace ocd::cuda
