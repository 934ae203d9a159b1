// Turns log-mel frames into the encoder's input: augmented, normalised and stacked.
#pragma once

#include "ops/model/update.hpp"
#include "ops/primitives.hpp"

namespace ocd::ops {

/// Random changes to each training utterance. Zero turns each one off.
struct Augmentation {
  float tempo = 0;  ///< Plays it up to this share faster or slower.
  float warp = 0;   ///< Shifts the spectrum by up to this many bins.
  float gain = 0;   ///< Makes it up to this many decibels louder or quieter.
  int band = 0;     ///< Masks a band of up to this many bins.
  int gap = 0;      ///< Masks up to this many frames in every `gap_period`.
  int gap_period = 50;

  /// How many frames an utterance of `frames` becomes at a tempo of 1 + `tempo` * `draw`.
  OCD_HOST_DEVICE int stretched(Index frames, float draw) const {
    return static_cast<int>(frames) + static_cast<int>(static_cast<float>(frames) * tempo * draw);
  }
};

/// One utterance's draws from an Augmentation.
struct Distortion {
  int frames;
  float shift = 0;
  float gain = 0;  ///< In the log of energy.
  int band_first = 0;
  int band_end = 0;

  OCD_HOST_DEVICE explicit Distortion(int original) : frames(original) {}

  OCD_HOST_DEVICE Distortion(const Augmentation& limits, const Random& random, int original,
                             Index bins) {
    constexpr float kLogEnergyPerDecibel = 0.230258509F;
    const auto either_way = [](std::uint32_t bits) { return 2 * to_uniform(bits) - 1; };
    const RandomBits levels = random(0, 0);
    const RandomBits mask = random(0, 1);
    frames = limits.stretched(original, either_way(levels.words[0]));
    shift = limits.warp * either_way(levels.words[1]);
    gain = limits.gain * kLogEnergyPerDecibel * either_way(levels.words[2]);
    const int width = to_below(mask.words[0], min<Index>(limits.band, bins) + 1);
    band_first = to_below(mask.words[1], bins - width + 1);
    band_end = band_first + width;
  }
};

OCD_HOST_DEVICE bool in_gap(const Augmentation& limits, const Random& random, int frame) {
  const RandomBits bits = random(1 + frame / limits.gap_period);
  const int width = to_below(bits.words[0], min(limits.gap, limits.gap_period) + 1);
  const int into =
      frame % limits.gap_period - to_below(bits.words[1], limits.gap_period - width + 1);
  return into >= 0 && into < width;
}

/// A row is one stacked frame. Masked features, and those past the utterance's end, are 0: the
/// mean.
struct StackFrames {
  static constexpr int kTeam = kWarp;

  View<const float, 3> frames;               ///< [B, frames, bins]
  View<const std::int32_t, 1> frame_counts;  ///< [B]
  const float* mean;                         ///< [bins]
  const float* inverse_deviation;            ///< [bins]
  Augmentation augmentation;
  Noise noise;
  View<Real, 3> stacked;          ///< [T, B, stack * bins]
  View<std::int32_t, 1> lengths;  ///< [B]: stacked frames, the last of which may be partly filled.

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Index time = row / stacked.shape[1];
    const Index sequence = row % stacked.shape[1];
    const Index bins = frames.shape[2];
    const int stack = static_cast<int>(stacked.shape[2] / bins);
    const int count = frame_counts[sequence];
    const Random random = noise ? noise.of(sequence, Purpose::augment) : Random{};
    const Distortion distortion =
        noise ? Distortion(augmentation, random, count, bins) : Distortion(count);
    if (time == 0) {
      team.once([&] { lengths[sequence] = static_cast<int>(ceil_div(distortion.frames, stack)); });
    }
    for (int k = 0; k < stack; ++k) {
      const int frame = static_cast<int>(time) * stack + k;
      const auto out = stacked[time][sequence].data + k * bins;
      if (frame >= distortion.frames || (noise && in_gap(augmentation, random, frame))) {
        team.for_each(bins, [&](int bin) { out[bin] = 0.0F; });
      } else {
        write_frame(team, frames[sequence][Index{frame} * count / distortion.frames].data,
                    distortion, out);
      }
    }
  }

  template <class Team>
  OCD_HOST_DEVICE void write_frame(Team team, const float* in, const Distortion& distortion,
                                   RealPointer<Real> out) const {
    const int last = static_cast<int>(frames.shape[2]) - 1;
    const float whole = floorf(distortion.shift);
    const float part = distortion.shift - whole;
    team.for_each(last + 1, [&](int bin) {
      const int source = bin + static_cast<int>(whole);
      const float low = in[clamp(source, 0, last)];
      const float energy = low + part * (in[clamp(source + 1, 0, last)] - low) + distortion.gain;
      const float feature = (energy - mean[bin]) * inverse_deviation[bin];
      out[bin] = bin >= distortion.band_first && bin < distortion.band_end ? 0.0F : feature;
    });
  }
};

}  // namespace ocd::ops
