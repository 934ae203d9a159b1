// Who owns what in the persistent recurrent kernels.
//
// A cluster owns one direction of 8 sequences, and never talks to another cluster. Its blocks
// divide the units, a warp takes 8 of them, and a thread takes one unit of two sequences: the place
// of a pair in a tensor-core fragment of units by sequences. So all the gates of a unit meet in one
// thread, and its state never leaves registers.
#pragma once

#include "cuda/launch.cuh"
#include "cuda/mailbox.cuh"
#include "cuda/recurrent_tilings.hpp"
#include "cuda/teams.cuh"

namespace ocd::cuda {

using ops::kSequenceGroup;

constexpr int kWarpUnits = 8;
constexpr int kPrefetchDepth = 4;  ///< Steps of input in flight, to cover a miss to DRAM.

template <std::size_t Row>
struct Tile {
  static constexpr int kWidth = kTilings[Row].width;
  static constexpr int kBlocks = kTilings[Row].blocks;
  static constexpr int kUnits = kWidth / kBlocks;
  static constexpr int kThreads = kUnits / kWarpUnits * kWarp;

  static Grid grid(const ops::RecurrentLayer& layer) {
    return {layer.directions * ops::ceil_div(layer.batch, kSequenceGroup) * kBlocks, kThreads,
            kBlocks};
  }
};

template <class T>
__device__ auto* bf16_data(const View<T, 3>& view) {
  using Bits = std::conditional_t<std::is_const_v<T>, const std::uint16_t, std::uint16_t>;
  return static_cast<Bits*>(view.data.address());
}

/// One thread's place in the layer.
template <class Tile>
struct Place {
  int lane = static_cast<int>(threadIdx.x) % kWarp;
  int row = lane / 4;   ///< In a fragment: the unit within the warp.
  int pair = lane % 4;  ///< In a fragment: which two sequences.
  int block = static_cast<int>(blockIdx.x) % Tile::kBlocks;
  int block_unit = static_cast<int>(threadIdx.x) / 4;
  int unit = block * Tile::kUnits + block_unit;
  int direction;
  int first_sequence;  ///< Of the cluster.
  bool real;       ///< Whether the warp's units exist, and are not padding up to the tile's width.
  int lengths[2];  ///< 0 for padding, which is then never active.
  int steps;       ///< The cluster's longest length.

  __device__ Place(const ops::RecurrentLayer& layer,
                   const View<const std::int32_t, 1>& all_lengths) {
    const int cluster = static_cast<int>(blockIdx.x) / Tile::kBlocks;
    direction = cluster % static_cast<int>(layer.directions);
    first_sequence = cluster / static_cast<int>(layer.directions) * kSequenceGroup;
    real = unit < layer.hidden;
    for (int k = 0; k < 2; ++k) {
      lengths[k] =
          sequence(k) < layer.batch ? ops::length_of(all_lengths, sequence(k), layer.steps) : 0;
    }
    steps = __reduce_max_sync(kAllLanes, ops::max(lengths[0], lengths[1]));
    for (int& length : lengths) {
      length = real ? length : 0;
    }
  }

  __device__ int sequence(int k) const { return first_sequence + 2 * pair + k; }

  /// The thread's entry k of a [D, B, H] state, or null if there is none.
  template <class T>
  __device__ T* state(const View<T, 3>& view, int k) const {
    return view && real && sequence(k) < view.shape[1] ? view[direction][sequence(k)].data + unit
                                                       : nullptr;
  }

  __device__ float read_state(const View<const float, 3>& view, int k) const {
    const float* const entry = state(view, k);
    return entry ? *entry : 0;
  }

  __device__ void write_state(const View<float, 3>& view, int k, float value) const {
    if (float* const entry = state(view, k)) {
      *entry = value;
    }
  }

  /// Arrays of [T, B, D * parts * H] are sequence-major, so a fragment goes in or out transposed:
  /// the thread has two neighbouring units of one sequence. Whether that sequence exists,
  __device__ bool has_transposed(const ops::RecurrentLayer& layer) const {
    return real && first_sequence + row < layer.batch;
  }

  /// and where its units are at time 0 in the first part.
  __device__ Index transposed_offset(const ops::RecurrentLayer& layer, int parts) const {
    return (((first_sequence + row) * layer.directions + direction) * parts) * layer.hidden +
           (unit - row + 2 * pair);
  }

  /// The tape keeps fragments as they are: one entry for each thread and time, so that a warp's
  /// entries are contiguous. This is the entry at time 0,
  __device__ Index tape_entry(const ops::RecurrentLayer& layer) const {
    return ((blockIdx.x / Tile::kBlocks) * layer.hidden + unit) * 4 + pair;
  }

  /// and this the distance from one time to the next.
  static __device__ Index tape_stride(const ops::RecurrentLayer& layer) {
    return (gridDim.x / Tile::kBlocks) * layer.hidden * 4;
  }
};

}  // namespace ocd::cuda
