// Layer normalisation followed by dropout, on rows of [T, B, W]. Padding comes out as 0.
#pragma once

#include "ops/model/update.hpp"
#include "ops/primitives.hpp"

namespace ocd::ops {

/// What the two passes share.
struct LayerNorm {
  static constexpr int kDrawsPerCall = 8;  ///< A call of the generator gives eight 16-bit draws.

  View<const Real, 3> input;
  View<const std::int32_t, 1> lengths;
  const float* affine;  ///< [2, W]: the gain less 1, then the bias.
  float dropout;
  View<float, 3> moments;        ///< [T, B, 2]: the mean, and 1 over the deviation.
  View<std::uint16_t, 3> draws;  ///< [T, B, W rounded up to kDrawsPerCall]

  /// Calls `use` with a function that gives each element's dropout factor.
  template <class Use>
  OCD_HOST_DEVICE void with_mask(Index time, Index sequence, const Use& use) const {
    if (dropout == 0) {
      use([](int) { return 1.0F; });
      return;
    }
    const int threshold = static_cast<int>(dropout * 65536);
    const float kept = 1 / (1 - dropout);
    const std::uint16_t* const row = draws[time][sequence].data;
    use([=](int i) { return row[i] < threshold ? 0 : kept; });
  }
};

struct LayerNormForward {
  static constexpr int kTeam = kWarp;
  static constexpr float kEpsilon = 1e-5F;

  LayerNorm norm;
  Noise noise;
  int layer;
  View<Real, 3> output;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Index time = row / output.shape[1];
    const Index sequence = row % output.shape[1];
    const Index width = output.shape[2];
    const auto in = norm.input[time][sequence].data;
    const auto out = output[time][sequence].data;
    if (time >= norm.lengths[sequence]) {
      team.for_each(width, [&](int i) { out[i] = 0.0F; });
      return;
    }
    const float share = 1 / static_cast<float>(width);
    const float mean = share * team.sum(width, [&](int i) -> float { return in[i]; });
    const float variance =
        share * team.sum(width, [&](int i) { return (in[i] - mean) * (in[i] - mean); });
    const float inverse = 1 / sqrtf(variance + kEpsilon);
    team.once([&] {
      norm.moments[time][sequence][0] = mean;
      norm.moments[time][sequence][1] = inverse;
    });
    if (norm.dropout > 0) {
      draw(team, time, sequence);
    }
    const float* const gain = norm.affine;
    const float* const bias = norm.affine + width;
    norm.with_mask(time, sequence, [&](const auto& mask) {
      team.for_each(width, [&](int i) {
        out[i] = mask(i) * ((in[i] - mean) * inverse * (1 + gain[i]) + bias[i]);
      });
    });
  }

  template <class Team>
  OCD_HOST_DEVICE void draw(Team team, Index time, Index sequence) const {
    const Random random = noise.of(sequence, Purpose::dropout, layer);
    std::uint16_t* const draws = norm.draws[time][sequence].data;
    team.for_each(norm.draws.shape[2] / LayerNorm::kDrawsPerCall, [&](int call) {
      const RandomBits bits = random(time, call);
      for (int k = 0; k < LayerNorm::kDrawsPerCall; ++k) {
        draws[call * LayerNorm::kDrawsPerCall + k] =
            static_cast<std::uint16_t>(bits.words[k / 2] >> k % 2 * 16);
      }
    });
    team.sync();
  }
};

struct LayerNormBackward {
  static constexpr int kTeam = kWarp;

  LayerNorm norm;
  View<const Real, 3> d_output;
  View<Real, 3> d_input;
  View<float, 3> d_affine_terms;  ///< [T, B, 2 W]: summing its rows gives the gradient of `affine`.

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Index time = row / d_input.shape[1];
    const Index sequence = row % d_input.shape[1];
    const Index width = d_input.shape[2];
    float* const d_gain = d_affine_terms[time][sequence].data;
    float* const d_bias = d_gain + width;
    const auto d_in = d_input[time][sequence].data;
    if (time >= norm.lengths[sequence]) {
      team.for_each(width, [&](int i) { d_in[i] = d_gain[i] = d_bias[i] = 0.0F; });
      return;
    }
    const auto in = norm.input[time][sequence].data;
    const auto d_out = d_output[time][sequence].data;
    const float mean = norm.moments[time][sequence][0];
    const float inverse = norm.moments[time][sequence][1];
    const float* const gain = norm.affine;
    norm.with_mask(time, sequence, [&](const auto& mask) {
      team.for_each(width, [&](int i) {
        const float d_affine = mask(i) * d_out[i];
        d_bias[i] = d_affine;
        d_gain[i] = d_affine * (in[i] - mean) * inverse;
      });
    });
    const float share = 1 / static_cast<float>(width);
    const float d_mean = share * team.sum(width, [&](int i) { return (1 + gain[i]) * d_bias[i]; });
    const float d_spread =
        share * team.sum(width, [&](int i) { return (1 + gain[i]) * d_gain[i]; });
    team.for_each(width, [&](int i) {
      d_in[i] =
          inverse * ((1 + gain[i]) * d_bias[i] - d_mean - (in[i] - mean) * inverse * d_spread);
    });
  }
};

}  // namespace ocd::ops
