// How the blocks of a crew pass each other their results: all that tells `cluster` from `grid`.
//
// In each round a block receives `Slots` messages of 16 bytes for each group of sequences.
// Every thread of the crew makes these calls, round after round:
//
//   send or broadcast    its messages: each to one block, or one to all
//   post()               after the last of them
//   receive(round, use)  calls use(group, messages in shared memory) for each group in turn
//
// and close() at the end. wait(round) stands in for `receive` where the messages are of no use.
// Rounds alternate between two buffers, so a block may send round r + 1 only once it has received
// round r, and must keep to the rule of mailbox.cuh.
#pragma once

#include <type_traits>

#include "cuda/mailbox.cuh"
#include "cuda/recurrent_crews.hpp"
#include "cuda/recurrent_place.cuh"

namespace ocd::cuda {

enum class Delivery : std::uint8_t { to_one, to_all };

/// Senders write straight into the receivers' shared memory.
template <class Tile, int Slots>
class ClusterExchange {
 public:
  using Shared = Mailbox<Tile::kBlocks, Tile::kGroups * Slots>;

  __device__ ClusterExchange(Shared& mailbox, const Crews& /*crews*/, const Place<Tile>& /*place*/)
      : mailbox_(mailbox) {
    mailbox_.open();
  }

  /// A mailbox counts on all its messages, even those of a group that lies past the batch.
  __device__ int groups() const { return Tile::kGroups; }

  __device__ void send(int round, int block, int group, int slot, uint4 message) {
    mailbox_.send(round, block, group * Slots + slot, message);
  }

  /// A unit's four lanes pool their sequences into one message, and then divide the receivers.
  __device__ void broadcast(int round, const Place<Tile>& place, Pair mine) {
    if constexpr (Tile::kBlocks == 1) {
      reinterpret_cast<Pair*>(mailbox_.slots[round & 1])[threadIdx.x] = mine;
    } else {
      const uint4 unit{__shfl_sync(kAllLanes, mine, 0, 4), __shfl_sync(kAllLanes, mine, 1, 4),
                       __shfl_sync(kAllLanes, mine, 2, 4), __shfl_sync(kAllLanes, mine, 3, 4)};
#pragma unroll
      for (int first = 0; first < Tile::kBlocks; first += 4) {
        if (first + 4 <= Tile::kBlocks || first + place.pair < Tile::kBlocks) {
          send(round, first + place.pair, place.group, place.unit, unit);
        }
      }
    }
  }

  __device__ void post() {}

  __device__ void wait(int round) { mailbox_.receive(round); }

  template <class Use>
  __device__ void receive(int round, const Use& use) {
    const uint4* const messages = mailbox_.receive(round);
#pragma unroll
    for (int group = 0; group < Tile::kGroups; ++group) {
      use(group, messages + group * Slots);
    }
  }

  __device__ void close() { mailbox_.close(); }

 private:
  Shared& mailbox_;
};

/// Senders write to inboxes in global memory, which stay in L2, and count their block's arrival on
/// the crew's counter. Receivers copy a group to shared memory while they use the one before.
///
/// Why a message is visible, by the PTX manual's "Memory Consistency Model": its store precedes the
/// sender's block barrier, which synchronises with thread 0's release; the acquire that ends a
/// receiver's wait observes that release; and a second block barrier orders the acquire before
/// every thread's copy. "Causality order" is transitive along this chain. A `cp.async` that is not
/// bulk reads through the generic proxy, so it needs no proxy fence.
///
/// Why an inbox is free: a block posts round r + 1 after its copies of round r have ended, and
/// nobody sends round r + 2 before every block has posted r + 1. For the same reason the counter
/// reaches (r + 1) * blocks only when all have posted round r, however far apart they run.
template <class Tile, int Slots, Delivery To>
class GridExchange {
  static constexpr int kInbox = Tile::kGroups * Slots;
  static constexpr int kRound = To == Delivery::to_all ? kInbox : Tile::kBlocks * kInbox;
  /// One fills while the next is used, and a slow warp may still be reading a third.
  static constexpr int kStages = ops::min(Tile::kGroups, 3);
  static_assert(Slots % Tile::kThreads == 0);
  static_assert(Slots <= Tile::kWidth, "Crews::messages has room for no more");

 public:
  using Shared = uint4[kStages][Slots];

  __device__ GridExchange(Shared& stages, const Crews& crews, const Place<Tile>& place)
      : stages_(stages),
        arrivals_(crews.arrivals[place.crew].data),
        inboxes_(reinterpret_cast<uint4*>(crews.messages[blockIdx.x / Tile::kBlocks].data)),
        own_(To == Delivery::to_all ? 0 : place.block * kInbox),
        groups_(place.groups) {}

  /// Groups that lie past the batch cost no traffic.
  __device__ int groups() const { return groups_; }

  __device__ void send(int round, int block, int group, int slot, uint4 message) {
    static_assert(To == Delivery::to_one);
    *at(round, group, block * kInbox + slot) = message;
  }

  __device__ void broadcast(int round, const Place<Tile>& place, Pair mine) {
    static_assert(To == Delivery::to_all);
    reinterpret_cast<Pair*>(at(round, place.group, place.unit))[place.pair] = mine;
  }

  __device__ void post() {
    __syncthreads();
    if (threadIdx.x == 0) {
      increment_release(arrivals_);
    }
  }

  __device__ void wait(int round) {
    if (threadIdx.x == 0) {
      const std::uint32_t all = (round + 1U) * Tile::kBlocks;
      while (static_cast<std::int32_t>(load_acquire(arrivals_) - all) < 0) {  // It may wrap.
      }
    }
    __syncthreads();
  }

  template <class Use>
  __device__ void receive(int round, const Use& use) {
    wait(round);
    fetch(round, 0);
#pragma unroll 1
    for (int group = 0; group < groups_; ++group) {
      fetch(round, group + 1);
      await_copies<1>();
      __syncthreads();  // Each thread has waited only for its own copies.
      use(group, stages_[group % kStages]);
    }
  }

  __device__ void close() {}

 private:
  __device__ uint4* at(int round, int group, int offset) const {
    return inboxes_ + ((round & 1) * kRound + group * Slots + offset);
  }

  __device__ void fetch(int round, int group) {
    if (group < groups_) {
      const int thread = static_cast<int>(threadIdx.x);
      const uint4* const source = at(round, group, own_ + thread);
#pragma unroll
      for (int first = 0; first < Slots; first += Tile::kThreads) {
        copy_async(&stages_[group % kStages][first + thread], source + first);
      }
    }
    commit_copies();
  }

  Shared& stages_;
  std::uint32_t* arrivals_;
  uint4* inboxes_;
  int own_;  ///< Where the block's own inbox starts.
  int groups_;
};

template <class Tile, int Slots, Delivery To>
using Exchange =
    std::conditional_t<Tile::kInGrid, GridExchange<Tile, Slots, To>, ClusterExchange<Tile, Slots>>;

}  // namespace ocd::cuda
