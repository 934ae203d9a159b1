// Turns log-mel frames into the network's input: augmented, normalised, with deltas, and stacked.
#pragma once

#include "ops/model/augmentation.hpp"
#include "ops/model/update.hpp"
#include "ops/primitives.hpp"

namespace ocd::ops {

/// A spectrum's value `offset` bins above `bin`. It stays level beyond its ends.
OCD_HOST_DEVICE float interpolate(const float* spectrum, int bins, int bin, float offset) {
  const float whole = floorf(offset);
  const int source = bin + static_cast<int>(whole);
  const float low = spectrum[clamp(source, 0, bins - 1)];
  return low + (offset - whole) * (spectrum[clamp(source + 1, 0, bins - 1)] - low);
}

/// The weight of the frame `lag` away in a delta, as in Kaldi's `add-deltas`: order 1 is the slope
/// of a line through five frames, and order 2 is that filter twice.
OCD_HOST_DEVICE float delta_weight(int order, int lag) {
  if (order == 1) {
    return static_cast<float>(lag) / 10;
  }
  int sum = 0;
  for (int first = max(lag - 2, -2); first <= min(lag + 2, 2); ++first) {
    sum += first * (lag - first);
  }
  return static_cast<float>(sum) / 100;
}

/// How each utterance's frames are to be read.
struct FramePlan {
  View<const std::int32_t, 1> frame_counts;  ///< [B]
  Augmentation augmentation;
  Noise noise;
  View<Distortion, 1> distortions;  ///< [B]
  View<float, 2> offsets;           ///< [B, bins]: where each bin is read from.
  View<float, 2> means;             ///< [B, bins]
  View<float, 2> scales;            ///< [B, bins], and 0 in a masked band.
};

/// A row is one utterance.
struct PlanFrames {
  static constexpr int kTeam = kWarp;

  FramePlan plan;
  View<const float, 3> statistics;  ///< [B, 2, bins]: each bin's mean and inverse deviation.
  /// Whether the means are the recording's own, so that a change of pitch or level moves them too.
  bool own_means;
  MelAxis axis;
  int stack;
  View<std::int32_t, 1> lengths;  ///< [B]: stacked frames, the last of which may be partly filled.

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const int bins = static_cast<int>(statistics.shape[2]);
    const int count = plan.frame_counts[row];
    const Random random = plan.noise ? plan.noise.of(row, Purpose::augment) : Random{};
    const Distortion distortion =
        plan.noise ? Distortion::draw(plan.augmentation, random, count) : Distortion{count};
    team.once([&] {
      plan.distortions[row] = distortion;
      lengths[row] = static_cast<int>(ceil_div(distortion.frames, stack));
    });
    const float* const mean = statistics[row][0].data;
    team.for_each(bins, [&](int bin) {
      const float offset = distortion.shift + axis.source_offset(bin, distortion.speed);
      const bool masked = plan.noise && plan.augmentation.in_band(random, bin, bins);
      plan.offsets[row][bin] = offset;
      plan.means[row][bin] =
          own_means ? interpolate(mean, bins, bin, offset) + distortion.gain : mean[bin];
      plan.scales[row][bin] = masked ? 0 : statistics[row][1][bin];
    });
  }
};

/// A row is one stacked frame. Masked features, and those past the utterance's end, are 0: the
/// mean.
struct StackFrames {
  static constexpr int kTeam = kWarp;

  FramePlan plan;
  View<const float, 3> frames;  ///< [B, frames, bins]
  int orders;                   ///< 1 for the energies alone, up to 3 with both deltas.
  View<Real, 3> stacked;        ///< [T, B, stack * bins * orders]

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Index time = row / stacked.shape[1];
    const Index sequence = row % stacked.shape[1];
    const Index width = frames.shape[2] * orders;
    const int stack = static_cast<int>(stacked.shape[2] / width);
    const Random random = plan.noise ? plan.noise.of(sequence, Purpose::augment) : Random{};
    for (int k = 0; k < stack; ++k) {
      const int frame = static_cast<int>(time) * stack + k;
      const auto out = stacked[time][sequence].data + k * width;
      if (frame >= plan.distortions[sequence].frames ||
          (plan.noise && plan.augmentation.in_gap(random, frame))) {
        team.for_each(width, [&](int i) { out[i] = 0.0F; });
      } else {
        write_frame(team, sequence, frame, out);
      }
    }
  }

  template <class Team>
  OCD_HOST_DEVICE void write_frame(Team team, Index sequence, int frame,
                                   RealPointer<Real> out) const {
    const int bins = static_cast<int>(frames.shape[2]);
    const int stride = orders;
    const Distortion distortion = plan.distortions[sequence];
    const float* const offsets = plan.offsets[sequence].data;
    const float* const means = plan.means[sequence].data;
    const float* const scales = plan.scales[sequence].data;
    const auto source = [&](int lag) {
      const Index played = clamp(frame + lag, 0, distortion.frames - 1);
      return frames[sequence][played * plan.frame_counts[sequence] / distortion.frames].data;
    };
    const float* const in = source(0);
    team.for_each(bins, [&](int bin) {
      const float energy = interpolate(in, bins, bin, offsets[bin]) + distortion.gain;
      out[bin * stride] = (energy - means[bin]) * scales[bin];
    });
    for (int order = 1; order < orders; ++order) {
      team.sum_columns(
          4 * order + 1, bins,
          [&](int tap, int bin) {
            const int lag = tap - 2 * order;
            return delta_weight(order, lag) * interpolate(source(lag), bins, bin, offsets[bin]);
          },
          [&](int bin, float delta) { out[bin * stride + order] = delta * scales[bin]; });
    }
  }
};

}  // namespace ocd::ops
