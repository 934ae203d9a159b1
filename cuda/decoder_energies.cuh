// The attention's energies (ops/model/attention.hpp) for a scorer block's frames.
//
// A warp's job is a tile of 16 frames over a split of the attention's width, 16 columns at a time.
// The location filter is one `mma` for each 8 columns: a Toeplitz matrix of the previous weights,
// times the filter. Columns are numbered so that a lane ends up with 4 neighbouring ones of two
// frames.
#pragma once

#include "cuda/decoder_cluster.cuh"

namespace ocd::cuda {

class Energies {
 public:
  static constexpr int kHalo = 2 * kMaxTaps;  ///< Zeros on each side of the previous weights.

  /// A lane's energies: [frame, and the one 8 after it][column].
  using Tile = float[2][4];

  struct Job {
    int tile;
    int split;
    int first_slab;
    int end_slab;
    int frame;  ///< The lane's first, among the scorer's.
    Pair toeplitz[4];
  };

  Energies(SharedLayout& layout, const ops::DecoderLoop& loop, const DecoderSplit& split)
      : taps_(static_cast<int>(loop.memory.filter.shape[0])),
        slabs_(split.attention_width / 16),
        split_slabs_(static_cast<int>(ops::ceil_div(
            slabs_, ops::clamp(kProductWarps * kFrameTile / split.scorer_frames, 1, Parts::kMax)))),
        splits_(ops::ceil_div(slabs_, split_slabs_)),
        keys_(layout.take<uint4>(Index{split.scorer_frames} / kFrameTile * slabs_ * kWarp)),
        filter_(layout.take<uint4>(taps_ > 0 ? slabs_ * kWarp : 0)),
        scorer_(layout.take<float>(split.attention_width)),
        query_(layout.take<float>(split.attention_width)),
        previous_(layout.take<float>(split.frames + 2 * kHalo)) {}

  OCD_HOST_DEVICE int splits() const { return splits_; }
  OCD_HOST_DEVICE int slabs() const { return slabs_; }
  OCD_HOST_DEVICE int taps() const { return taps_; }

  // The kernel keeps these two up to date.
  __device__ float* query() const { return query_.data(); }
  __device__ float* previous() const { return previous_.data() + kHalo; }

  /// The lane's four entries of the scorer, times kScoreGain.
  __device__ float4 scorer(int slab) const { return lane_columns(scorer_, slab); }

  /// Two neighbouring taps or columns of the filter, times kLocationGain.
  __device__ Pair filter_pair(const ops::AttentionMemory& memory, int tap, int column,
                              bool along_taps) const {
    const auto entry = [&](int k, int a) {
      return k < taps_ ? ops::kLocationGain * memory.filter[k][a] : 0;
    };
    return pack(entry(tap, column), along_taps ? entry(tap + 1, column) : entry(tap, column + 1));
  }

  /// A barrier must follow.
  __device__ void load(int warp, const ops::AttentionMemory& memory,
                       const DecoderPlace& place) const {
    const int lane = lane_index();
    for (int index = warp; index < tiles(place) * slabs_; index += kProductWarps) {
      const auto key = [&](int later) {
        const int frame = place.first_frame + index / slabs_ * kFrameTile + lane / 4 + later;
        const Index at =
            (Index{place.examples[place.sequence]} * memory.keys.shape[1] + frame) * slabs_;
        return frame < place.lengths[place.sequence]
                   ? reinterpret_cast<const uint2*>(
                         bf16_data(memory.keys))[(at + index % slabs_) * 4 + lane % 4]
                   : uint2{};
      };
      const uint2 top = key(0);
      const uint2 bottom = key(8);
      keys_[index * kWarp + lane] = {top.x, top.y, bottom.x, bottom.y};
    }
    for (int slab = warp; taps_ > 0 && slab < slabs_; slab += kProductWarps) {
      const auto operand = [&](int later_taps, int later_columns) {
        return filter_pair(memory, lane % 4 * 2 + later_taps,
                           16 * slab + lane / 8 * 4 + lane / 4 % 2 + later_columns, true);
      };
      filter_[slab * kWarp + lane] = {operand(0, 0), operand(8, 0), operand(0, 2), operand(8, 2)};
    }
    for (int column = static_cast<int>(threadIdx.x); column < 16 * slabs_;
         column += kProductThreads) {
      scorer_[column] = ops::kScoreGain * memory.scorer[column];
    }
  }

  static __device__ int tiles(const DecoderPlace& place) {
    return (place.frames + kFrameTile - 1) / kFrameTile;
  }

  template <class F>
  __device__ void for_each_job(int warp, const DecoderPlace& place, const F& f) const {
#pragma unroll 1
    for (int index = warp; index < tiles(place) * splits_; index += kProductWarps) {
      const auto [tile, split] = splits_.divide(index);
      Job job{tile, split, split * split_slabs_, ops::min((split + 1) * split_slabs_, slabs_),
              tile * kFrameTile + lane_index() / 4};
      if (taps_ > 0) {
        // Entry (frame, tap) is previous[frame + taps / 2 - tap], so the two diagonal quarters are
        // alike.
        const float* const centre =
            previous() + place.first_frame + job.frame + taps_ / 2 - lane_index() % 4 * 2;
        job.toeplitz[0] = job.toeplitz[3] = pack(centre[0], centre[-1]);
        job.toeplitz[1] = pack(centre[8], centre[7]);
        job.toeplitz[2] = pack(centre[-8], centre[-9]);
      }
      f(job);
    }
  }

  __device__ void compute(Tile& energies, const Job& job, int slab) const {
    const uint4 keys = keys_[(job.tile * slabs_ + slab) * kWarp + lane_index()];
    const float4 query = lane_columns(query_, slab);
    float low[4] = {unpack(keys.x, 0) + query.x, unpack(keys.x, 1) + query.y,
                    unpack(keys.z, 0) + query.x, unpack(keys.z, 1) + query.y};
    float high[4] = {unpack(keys.y, 0) + query.z, unpack(keys.y, 1) + query.w,
                     unpack(keys.w, 0) + query.z, unpack(keys.w, 1) + query.w};
    if (taps_ > 0) {
      const uint4 filter = filter_[slab * kWarp + lane_index()];
      mma(low, job.toeplitz, filter.x, filter.y);
      mma(high, job.toeplitz, filter.z, filter.w);
    }
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      energies[k / 2][k % 2] = FastMath::tanh(low[k]);
      energies[k / 2][2 + k % 2] = FastMath::tanh(high[k]);
    }
  }

 private:
  static __device__ float4 lane_columns(Shared<float> array, int slab) {
    return reinterpret_cast<const float4*>(array.data())[4 * slab + lane_index() % 4];
  }

  int taps_;
  int slabs_;  ///< Of 16 columns.
  int split_slabs_;
  Divisor splits_;
  Shared<uint4> keys_;
  Shared<uint4> filter_;
  Shared<float> scorer_;
  Shared<float> query_;
  Shared<float> previous_;
};

}  // namespace ocd::cuda
