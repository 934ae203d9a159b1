// Who owns what in the persistent decoder kernels.
//
// A cluster owns up to 8 sequences for all their steps, and never talks to another cluster. Each of
// its blocks has an equal share of the rows of every matrix, and multiplies them for all those
// sequences. The attention's energies are divided by frames instead: up to four *scorer* blocks
// share a sequence.
//
// Each kernel comes in two kinds of `Storage`. Where they fit, the weights and values stay on the
// chip. Where they do not, as with subwords, each block streams its share from L2 at every step.
#pragma once

#include <optional>
#include <tuple>

#include "cuda/channel.cuh"
#include "cuda/decoder_cluster.hpp"
#include "cuda/launch.cuh"
#include "cuda/streamed_product.cuh"

namespace ocd::cuda {

constexpr int kMaxSequences = 8;
constexpr int kMaxScorers = 4;
constexpr int kMaxTaps = ops::kMaxFusedTaps;
constexpr int kFrameTile = 16;
constexpr int kMaxBlocks = 16;

/// The decoder's widths, and one way to divide them.
struct DecoderSplit {
  int blocks;
  int sequences;  ///< Of a cluster.
  int scorers;    ///< Of a sequence.
  int batch;
  int frames;
  int value_width;
  int hidden;
  int attention_width;
  Divisor units;      ///< A block's share of the hidden state,
  Divisor columns;    ///< and of the context.
  int scorer_frames;  ///< The most that a scorer has.

  DecoderSplit(const ops::DecoderLoop& loop, int cluster_blocks, int cluster_sequences)
      : blocks(cluster_blocks),
        sequences(cluster_sequences),
        scorers(ops::min(blocks / sequences, kMaxScorers)),
        batch(static_cast<int>(loop.states.shape[1])),
        frames(static_cast<int>(loop.memory.values.shape[1])),
        value_width(static_cast<int>(loop.memory.values.shape[2])),
        hidden(static_cast<int>(loop.query.shape[1])),
        attention_width(static_cast<int>(loop.query.shape[0])),
        units(hidden / blocks),
        columns(value_width / blocks),
        scorer_frames(share_of_frames(frames)) {}

  /// Shares are whole messages, and a thread has at most one value of each.
  bool divides() const {
    return hidden % (8 * blocks) == 0 && value_width % (8 * blocks) == 0 &&
           attention_width % ops::max(4 * blocks, 16) == 0 &&
           sequences * ops::max<int>(units, columns) <= kProductThreads;
  }

  OCD_HOST_DEVICE int share_of_frames(int length) const {
    return (length + scorers * kFrameTile - 1) / (scorers * kFrameTile) * kFrameTile;
  }

  __device__ int block() const { return static_cast<int>(blockIdx.x) & (blocks - 1); }
  __device__ Receivers everyone() const { return {0, blocks}; }
  __device__ Receivers scorers_of(int sequence) const { return {sequence * scorers, scorers}; }
};

/// One block's place. It is the same for all its threads, so it lives at the start of shared
/// memory.
struct DecoderPlace {
  int first_row;                ///< In the batch, of the cluster's sequence 0.
  int examples[kMaxSequences];  ///< Whose keys and values each sequence attends to.
  int lengths[kMaxSequences];   ///< 0 for a sequence past the batch's end,
  int steps[kMaxSequences];     ///< and likewise.
  bool scores;                  ///< Whether the block is a scorer. If so,
  int sequence;                 ///< of which sequence,
  int part;                     ///< which of its scorers,
  int first_frame;              ///< and of which frames.
  int frames;

  /// Frames travel four to a message, and there is always one message, since a channel needs some.
  __device__ int sent_frames(int of_sequence) const {
    return (ops::max(lengths[of_sequence], 1) + 3) & ~3;
  }
};

/// Zeroes the shared memory, and finds the block's place. Ends with a barrier.
__device__ inline const DecoderPlace& take_place(const DecoderSplit& split,
                                                 const ops::AttentionMemory& memory,
                                                 const View<const std::int32_t, 1>& steps,
                                                 int shared_bytes) {
  for (int i = static_cast<int>(threadIdx.x); i < shared_bytes / static_cast<int>(sizeof(uint4));
       i += kProductThreads) {
    shared_pool()[i] = {};
  }
  __syncthreads();
  DecoderPlace& place = Shared<DecoderPlace>{}[0];
  const int first_row = static_cast<int>(blockIdx.x) / split.blocks * split.sequences;
  if (const int sequence = static_cast<int>(threadIdx.x); sequence < kMaxSequences) {
    const bool real = sequence < split.sequences && first_row + sequence < split.batch;
    const int example = real ? memory.example(first_row + sequence) : 0;
    place.examples[sequence] = example;
    place.lengths[sequence] = real ? memory.lengths[example] : 0;
    place.steps[sequence] = real ? steps[first_row + sequence] : 0;
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    place.first_row = first_row;
    place.scores = split.block() < split.sequences * split.scorers;
    place.sequence = place.scores ? split.block() / split.scorers : 0;
    place.part = split.block() % split.scorers;
    const int sent = place.sent_frames(place.sequence);
    const int share = split.share_of_frames(sent);
    place.first_frame = place.part * share;
    place.frames = place.scores ? ops::clamp(sent - place.first_frame, 0, share) : 0;
  }
  __syncthreads();
  return place;
}

/// What a thread of either kernel knows in every phase of a step.
class ClusterStep {
 protected:
  __device__ ClusterStep(const DecoderSplit& split, const DecoderPlace& place)
      : split_(split), place_(place) {}

  /// An entry of a dense [S, B, W] array, for one of the cluster's sequences.
  template <class T>
  __device__ auto* entry(const View<T, 3>& history, int step, int sequence, int column) const {
    const auto line = static_cast<std::uint32_t>(step * split_.batch + place_.first_row + sequence);
    const auto width = static_cast<std::uint32_t>(history.shape[2]);
    const auto at = std::uint64_t{line} * width + static_cast<std::uint32_t>(column);
    if constexpr (std::is_same_v<T, Real>) {
      return bf16_data(history) + at;
    } else {
      return history.data + at;
    }
  }

  const DecoderSplit& split_;
  const DecoderPlace& place_;
  int warp_ = warp_index();
};

/// Calls f(i, i < count) for each i below `count` rounded up to whole warps, which may then
/// shuffle.
template <class F>
__device__ void for_each_in_warps(int warp, int count, const F& f) {
#pragma unroll 1
  for (int first = warp * kWarp; first < count; first += kProductThreads) {
    f(first + lane_index(), first + lane_index() < count);
  }
}

/// Calls f(i) for each i below `count`, from the last thread down. The first warps carry a step's
/// chain of latencies, so work that is off that chain goes to the last.
template <class F>
__device__ void for_each_from_last(int count, const F& f) {
#pragma unroll 1
  for (int i = kProductThreads - 1 - static_cast<int>(threadIdx.x); i < count;
       i += kProductThreads) {
    f(i);
  }
}

/// One warp calls f(first) for each group of four that starts below `count`.
template <class F>
__device__ void for_each_quad(int count, const F& f) {
#pragma unroll 1
  for (int first = 4 * lane_index(); first < count; first += 4 * kWarp) {
    f(first);
  }
}

__device__ inline float4& quad_at(float* array, int first) {
  return *reinterpret_cast<float4*>(array + first);
}

__device__ inline float dot(float4 one, float4 other) {
  return (one.x * other.x + one.y * other.y) + (one.z * other.z + one.w * other.w);
}

template <class Plan>
struct ChosenPlan {
  Plan plan;
  Grid grid;
};

/// Of the splits that fit, the one in which a multiprocessor streams least; then the one that needs
/// the fewest waves of clusters; then the one with the most scorers for a sequence; then the one
/// with the smallest clusters. `Plan(layout, loop, split, extras...)` lays out a kernel's shared
/// memory.
template <class Plan, class Parameters, class... Extras>
std::optional<ChosenPlan<Plan>> choose_plan(const Context& context, void (*kernel)(Parameters),
                                            const ops::DecoderLoop& loop, const Extras&... extras) {
  if (!context.limits().clusters || loop.states.data.type() != RealType::bf16 ||
      loop.memory.filter.shape[0] > kMaxTaps) {
    return std::nullopt;
  }
  std::optional<ChosenPlan<Plan>> best;
  std::tuple<Index, Index, int> best_cost;
  for (const int blocks : {2, 4, 8, kMaxBlocks}) {
    int resident = -1;
    for (int sequences = 1; sequences <= ops::min(blocks, kMaxSequences); ++sequences) {
      const DecoderSplit split(loop, blocks, sequences);
      if (!split.divides()) {
        break;
      }
      SharedLayout layout;
      layout.take<DecoderPlace>(1);
      const Plan plan(layout, loop, split, extras...);
      if (!plan.fits() || layout.bytes() > context.limits().shared_bytes) {
        break;
      }
      const Index clusters = ops::ceil_div(split.batch, sequences);
      const Grid grid{clusters * blocks, kProductThreads, blocks,
                      static_cast<std::size_t>(layout.bytes())};
      // Registers hold a multiprocessor to one block, so the answer is the same for any shared
      // memory.
      resident = resident < 0 ? resident_clusters(context, kernel, grid) : resident;
      if (resident == 0) {
        break;
      }
      const Index waves = ops::ceil_div(clusters, resident);
      if (const std::tuple cost(waves * plan.streamed_chunks(), waves, -split.scorers);
          !best || cost < best_cost) {
        best = {plan, grid};
        best_cost = cost;
      }
    }
  }
  return best;
}

}  // namespace ocd::cuda
