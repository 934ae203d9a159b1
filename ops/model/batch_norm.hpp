// Batch normalisation followed by ReLU, on [T, B, F * C] maps. Padding counts for nothing, and
// comes out as 0.
//
// In training, each channel's statistics are taken over a group of neighbouring sequences. A tile
// is one sequence's share of the frames: tiles are summed first, and then merged into groups.
#pragma once

#include "ops/primitives.hpp"

namespace ocd::ops {

/// What the two passes share.
struct BatchNorm {
  static constexpr int kTiles = 8;  ///< In each sequence.
  static constexpr float kEpsilon = 1e-5F;

  View<const Real, 3> input;
  View<const std::int32_t, 1> lengths;
  const float* affine;  ///< [2, C]: the gain less 1, then the bias.
  int channels;
  Index group_size;
  View<float, 3> tiles;    ///< [B * kTiles, 2, C], scratch.
  View<float, 3> moments;  ///< [groups, 2, C]: the mean, and 1 over the deviation.

  OCD_HOST_DEVICE int bands() const { return static_cast<int>(input.shape[2]) / channels; }

  OCD_HOST_DEVICE Range frames_of(Index tile) const {
    const Index length = lengths[tile / kTiles];
    const Index first = length * (tile % kTiles) / kTiles;
    return {first, length * (tile % kTiles + 1) / kTiles - first};
  }

  OCD_HOST_DEVICE float count_of(Index tile) const {
    return static_cast<float>(frames_of(tile).count * bands());
  }

  OCD_HOST_DEVICE Range tiles_of(Index group) const {
    const Index first = group * group_size;
    return {first * kTiles, min(group_size, input.shape[1] - first) * kTiles};
  }

  /// The values of one channel in some tiles, and 1 if there are none.
  template <class Team>
  OCD_HOST_DEVICE float count_of(Team team, Range some) const {
    return max(team.sum(some.count, [&](int i) { return count_of(some.first + i); }), 1.0F);
  }

  /// A tile's position `i`, counting bands within frames, in a map shaped as the input.
  OCD_HOST_DEVICE RealPointer<const Real> at(const View<const Real, 3>& map, Index tile,
                                             Index first, int i) const {
    return map[first + i / bands()][tile / kTiles].data + Index{i % bands()} * channels;
  }

  /// The normalised value, and what it becomes before the ReLU.
  struct Activation {
    float normal;
    float scaled;
  };

  OCD_HOST_DEVICE auto activator(Index sequence) const {
    const float* const mean = moments[sequence / group_size].data;
    return
        [mean, inverse = mean + channels, gain = affine, bias = affine + channels](float x, int c) {
          const float normal = (x - mean[c]) * inverse[c];
          return Activation{normal, normal * (1 + gain[c]) + bias[c]};
        };
  }
};

/// Each tile's mean, and its sum of squares about that mean.
struct TileMoments {
  static constexpr int kTeam = 256;

  BatchNorm norm;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index tile) const {
    const Range frames = norm.frames_of(tile);
    const Index count = frames.count * norm.bands();
    float* const mean = norm.tiles[tile][0].data;
    float* const squares = norm.tiles[tile][1].data;
    const auto value = [&](int i, int c) -> float {
      return norm.at(norm.input, tile, frames.first, i)[c];
    };
    team.sum_columns(count, norm.channels, value,
                     [&](int c, float sum) { mean[c] = sum / max(norm.count_of(tile), 1.0F); });
    team.sync();
    team.sum_columns(
        count, norm.channels,
        [&](int i, int c) { return (value(i, c) - mean[c]) * (value(i, c) - mean[c]); },
        [&](int c, float sum) { squares[c] = sum; });
  }
};

/// A row is a group. One more row takes the whole batch, for the running statistics.
struct GroupMoments {
  static constexpr int kTeam = 256;

  BatchNorm norm;
  float* whole;  ///< [2, C]: the mean, and the variance less 1.

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index group) const {
    const bool is_whole = group == norm.moments.shape[0];
    const Range tiles = is_whole ? Range{0, norm.tiles.shape[0]} : norm.tiles_of(group);
    const float count = norm.count_of(team, tiles);
    float* const mean = is_whole ? whole : norm.moments[group].data;
    float* const spread = mean + norm.channels;
    team.sum_columns(
        tiles.count, norm.channels,
        [&](int i, int c) {
          return norm.count_of(tiles.first + i) * norm.tiles[tiles.first + i][0][c];
        },
        [&](int c, float sum) { mean[c] = sum / count; });
    team.sync();
    team.sum_columns(
        tiles.count, norm.channels,
        [&](int i, int c) {
          const Index tile = tiles.first + i;
          const float apart = norm.tiles[tile][0][c] - mean[c];
          return norm.tiles[tile][1][c] + norm.count_of(tile) * apart * apart;
        },
        [&](int c, float sum) {
          spread[c] = is_whole ? sum / count - 1 : 1 / sqrtf(sum / count + BatchNorm::kEpsilon);
        });
  }
};

/// Outside training the batch is one group, which has the running statistics.
struct RunningMoments {
  static constexpr int kTeam = 256;

  BatchNorm norm;
  const float* running;  ///< As GroupMoments::whole.

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index /*group*/) const {
    team.for_each(norm.channels, [&](int c) {
      const float variance = max(running[norm.channels + c] + 1, 0.0F);
      norm.moments[0][0][c] = running[c];
      norm.moments[0][1][c] = 1 / sqrtf(variance + BatchNorm::kEpsilon);
    });
  }
};

/// Calls `use(offset, c)` for each value of a frame, or zeroes `out` if the frame is padding.
template <class Team, class Use>
OCD_HOST_DEVICE void for_each_value(Team team, const BatchNorm& norm, Index time, Index sequence,
                                    RealPointer<Real> out, const Use& use) {
  if (time >= norm.lengths[sequence]) {
    team.for_each(norm.input.shape[2], [&](int i) { out[i] = 0.0F; });
    return;
  }
  for (int first = 0; first < norm.input.shape[2]; first += norm.channels) {
    team.for_each(norm.channels, [&](int c) { use(first + c, c); });
  }
}

struct BatchNormForward {
  static constexpr int kTeam = kWarp;

  BatchNorm norm;
  View<Real, 3> output;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Index time = row / output.shape[1];
    const Index sequence = row % output.shape[1];
    const auto in = norm.input[time][sequence].data;
    const auto out = output[time][sequence].data;
    const auto activate = norm.activator(sequence);
    for_each_value(team, norm, time, sequence, out,
                   [&](int i, int c) { out[i] = max(activate(in[i], c).scaled, 0.0F); });
  }
};

/// Each tile's share of the gradient of `affine`.
struct TileSlopes {
  static constexpr int kTeam = 256;

  BatchNorm norm;
  View<const Real, 3> d_output;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index tile) const {
    const Range frames = norm.frames_of(tile);
    const auto activate = norm.activator(tile / BatchNorm::kTiles);
    for (int of_bias = 0; of_bias < 2; ++of_bias) {
      float* const out = norm.tiles[tile][of_bias].data;
      team.sum_columns(
          frames.count * norm.bands(), norm.channels,
          [&](int i, int c) {
            const auto [normal, scaled] =
                activate(norm.at(norm.input, tile, frames.first, i)[c], c);
            const float d_out = norm.at(d_output, tile, frames.first, i)[c];
            return scaled > 0 ? d_out * (of_bias != 0 ? 1 : normal) : 0;
          },
          [&](int c, float sum) { out[c] = sum; });
    }
  }
};

/// The means of those terms over each group. One more row sums them over the whole batch, which
/// gives the gradient, and hands the optimiser the batch's statistics with it.
struct GroupSlopes {
  static constexpr int kTeam = 256;

  BatchNorm norm;
  View<float, 3> slopes;  ///< [groups, 2, C]
  const float* whole;     ///< What GroupMoments wrote.
  float* d_affine;
  float* d_running;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index group) const {
    const bool is_whole = group == slopes.shape[0];
    const Range tiles = is_whole ? Range{0, norm.tiles.shape[0]} : norm.tiles_of(group);
    const float count = is_whole ? 1 : norm.count_of(team, tiles);
    float* const out = is_whole ? d_affine : slopes[group].data;
    team.sum_columns(
        tiles.count, 2 * norm.channels,
        [&](int i, int j) { return norm.tiles[tiles.first + i].data[j]; },
        [&](int j, float sum) { out[j] = sum / count; });
    if (is_whole) {
      team.for_each(2 * norm.channels, [&](int j) { d_running[j] = whole[j]; });
    }
  }
};

struct BatchNormBackward {
  static constexpr int kTeam = kWarp;

  BatchNorm norm;
  View<const float, 3> slopes;
  View<const Real, 3> d_output;
  View<Real, 3> d_input;  ///< It may be the input itself.

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Index time = row / d_input.shape[1];
    const Index sequence = row % d_input.shape[1];
    const Index group = sequence / norm.group_size;
    const auto in = norm.input[time][sequence].data;
    const auto d_out = d_output[time][sequence].data;
    const auto d_in = d_input[time][sequence].data;
    const auto activate = norm.activator(sequence);
    const float* const gain = norm.affine;
    const float* const inverse = norm.moments[group][1].data;
    const float* const d_spread = slopes[group][0].data;
    const float* const d_mean = slopes[group][1].data;
    for_each_value(team, norm, time, sequence, d_in, [&](int i, int c) {
      const auto [normal, scaled] = activate(in[i], c);
      const float d_rectified = d_out[i];
      const float d_scaled = scaled > 0 ? d_rectified : 0;
      d_in[i] = (1 + gain[c]) * inverse[c] * (d_scaled - d_mean[c] - normal * d_spread[c]);
    });
  }
};

}  // namespace ocd::ops
