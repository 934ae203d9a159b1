// Who owns what in the persistent recurrent kernels.
//
// A crew owns one direction of one, two or four groups of 8 sequences, and never talks to another
// crew. Its blocks divide the units, a warp takes 8 of them for one group, and a thread takes one
// unit of two sequences: the place of a pair in a tensor-core fragment of units by sequences. So
// all the gates of a unit meet in one thread, and its state never leaves registers.
//
// A crew holds each weight once. The warps that have the same units divide their weights, and each
// multiplies its share for every group: more groups mean more warps, and fewer registers in each.
#pragma once

#include "cuda/ptx.cuh"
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
  static constexpr int kGroups = kTilings[Row].groups;
  static constexpr bool kInGrid = kTilings[Row].strategy == RecurrentStrategy::grid;
  static constexpr int kUnits = kWidth / kBlocks;
  static constexpr int kGroupThreads = kUnits / kWarpUnits * kWarp;
  static constexpr int kThreads = kGroups * kGroupThreads;
  static constexpr int kSequences = kGroups * kSequenceGroup;
  static_assert(kSequences <= kWarp && (kBlocks > 1 || kGroups == 1));
};

struct Walk {
  int first;
  bool descends;
};

/// Walks through time in one array, so that a step of the loop spends one addition on each address.
template <class T>
class Cursor {
 public:
  /// The entry is `start` at time 0, and moves by `stride` each time.
  __device__ Cursor(T* start, Index stride, Walk walk, bool exists = true)
      : at_(start + walk.first * stride),
        stride_(static_cast<int>(walk.descends ? -stride : stride)),
        exists_(exists) {}

  __device__ bool exists() const { return exists_; }

  __device__ T* next() {
    T* const entry = at_;
    at_ += stride_;
    return entry;
  }

  __device__ void put(T value) {
    if (T* const entry = next(); exists_) {
      *entry = value;
    }
  }

 private:
  T* at_;
  int stride_;  ///< kMaxStepUnits keeps it in range.
  bool exists_;
};

/// One thread's place in the layer.
template <class Tile>
struct Place {
  int lane = static_cast<int>(threadIdx.x) % kWarp;
  int row = lane / 4;   ///< In a fragment: the unit within the warp.
  int pair = lane % 4;  ///< In a fragment: which two sequences.
  int block = static_cast<int>(blockIdx.x) % Tile::kBlocks;
  int group = Tile::kGroups > 1 ? static_cast<int>(threadIdx.x) / Tile::kGroupThreads : 0;
  int block_unit = static_cast<int>(threadIdx.x) / 4 - group * Tile::kUnits;
  int unit = block * Tile::kUnits + block_unit;
  int crew;
  int direction;
  int groups = Tile::kGroups;  ///< Those of the crew that have a sequence.
  int first_sequence;          ///< Of the group.
  bool real;       ///< Whether the warp's units exist, and are not padding up to the tile's width.
  int lengths[2];  ///< 0 for padding, which is then never active.
  int steps;       ///< The crew's longest length.

  __device__ Place(const ops::RecurrentLayer& layer, const View<const std::int32_t, 1>& all_lengths,
                   int first_crew)
      : crew(first_crew + static_cast<int>(blockIdx.x) / Tile::kBlocks) {
    const auto length_of = [&](int index) {
      return index < layer.batch ? ops::length_of(all_lengths, index, layer.steps) : 0;
    };
    const int crew_sequence = crew / static_cast<int>(layer.directions) * Tile::kSequences;
    direction = crew % static_cast<int>(layer.directions);
    if constexpr (Tile::kGroups > 1) {
      groups = ops::min<int>(groups, ops::ceil_div(layer.batch - crew_sequence, kSequenceGroup));
    }
    first_sequence = crew_sequence + group * kSequenceGroup;
    real = unit < layer.hidden;
    steps = __reduce_max_sync(kAllLanes, length_of(crew_sequence + lane % Tile::kSequences));
    for (int k = 0; k < 2; ++k) {
      lengths[k] = real ? length_of(sequence(k)) : 0;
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

  /// Which way the forward loop goes, or the backward one.
  __device__ Walk walk(const ops::RecurrentLayer& layer, bool backward) const {
    const int first = layer.time(direction, backward ? steps - 1 : 0, steps);
    return {first, layer.is_reverse(direction) != backward};
  }

  /// The times that no sequence of the crew reaches.
  __device__ Walk padding() const { return {steps, false}; }

  /// An array of [T, B, D * parts * H] is sequence-major, so a fragment goes in or out transposed:
  /// the thread has two neighbouring units of one sequence. This walks them in the first part. A
  /// thread that has none reads the array's first pair, and writes nothing.
  template <class T>
  __device__ auto transposed(const View<T, 3>& array, const ops::RecurrentLayer& layer, int parts,
                             Walk walk) const {
    using Entry = std::conditional_t<std::is_const_v<T>, const Pair, Pair>;
    const bool exists = array && real && first_sequence + row < layer.batch;
    const Index offset =
        ((first_sequence + row) * layer.directions + direction) * parts * layer.hidden + unit -
        row + 2 * pair;
    return Cursor(reinterpret_cast<Entry*>(bf16_data(array) + (exists ? offset : 0)),
                  array.strides[0] / 2, walk, exists);
  }

  /// The tape keeps fragments as they are: one entry for each thread and time, a warp's together.
  template <class Entry>
  __device__ Cursor<Entry> taped(Entry* tape, const ops::RecurrentLayer& layer, Walk walk) const {
    const bool exists = real && group < groups;
    const int entries = 4 * static_cast<int>(layer.hidden);  // Of one direction and group.
    const int directions = static_cast<int>(layer.directions);
    const int all_groups = (static_cast<int>(layer.batch) - 1) / kSequenceGroup + 1;
    const int offset =
        (first_sequence / kSequenceGroup * directions + direction) * entries + 4 * unit + pair;
    return {tape + (exists ? offset : 0), all_groups * directions * entries, walk,
            tape != nullptr && exists};
  }
};

/// Keeps the halves of a Pair whose sequences are active.
__device__ inline Pair mask_of(const bool (&active)[2]) {
  return (active[0] ? 0xffffU : 0) | (active[1] ? 0xffff0000U : 0);
}

}  // namespace ocd::cuda
