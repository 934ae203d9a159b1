// Random changes to each training utterance, made to its log-mel frames.
#pragma once

#include "ops/math.hpp"
#include "ops/random.hpp"

namespace ocd::ops {

/// Zero turns each one off. The masks are SpecAugment's.
struct Augmentation {
  float tempo = 0;  ///< Makes it up to this share longer or shorter, at the same pitch.
  float warp = 0;   ///< Shifts the spectrum by up to this many bins.
  float gain = 0;   ///< Makes it up to this many decibels louder or quieter.
  int band = 0;     ///< Masks `bands` bands of up to this many bins.
  int gap = 0;      ///< Masks up to this many frames in every `gap_period`.
  int gap_period = 50;
  int bands = 1;
  float speed = 0;  ///< Plays it up to this share faster or slower, as a tape: the pitch moves too.

  /// How many frames an utterance of `frames` becomes, for draws from -1 to 1.
  OCD_HOST_DEVICE int stretched(Index frames, float tempo_draw, float speed_draw) const {
    const auto played = static_cast<int>(static_cast<float>(frames) / (1 + speed * speed_draw));
    return played + static_cast<int>(static_cast<float>(played) * tempo * tempo_draw);
  }

  Index longest(Index frames) const { return stretched(frames, 1, -1); }

  OCD_HOST_DEVICE bool in_band(const Random& random, int bin, Index bins) const {
    bool masked = false;
    for (int k = 1; k <= bands; ++k) {
      masked |= in_span(random(0, k), bin, band, static_cast<int>(bins));
    }
    return masked;
  }

  OCD_HOST_DEVICE bool in_gap(const Random& random, int frame) const {
    return in_span(random(1 + frame / gap_period), frame % gap_period, gap, gap_period);
  }

 private:
  /// Whether `position` lies in a random span of up to `widest` of `count` positions.
  static OCD_HOST_DEVICE bool in_span(const RandomBits& bits, int position, int widest, int count) {
    const int width = to_below(bits.words[0], min(widest, count) + 1);
    const int into = position - to_below(bits.words[1], count - width + 1);
    return into >= 0 && into < width;
  }
};

/// The filterbank's MelCentres.
struct MelAxis {
  float first = 0;
  float step = 1;

  /// How many bins further up lay the sound that `bin` holds once it is played at `speed`.
  OCD_HOST_DEVICE float source_offset(int bin, float speed) const {
    const float centre = first + static_cast<float>(bin) * step;
    return speed == 1 ? 0 : (log1pf(expm1f(centre) / speed) - centre) / step;
  }
};

/// One utterance's draws from an Augmentation.
struct Distortion {
  int frames = 0;
  float shift = 0;
  float gain = 0;  ///< In the log of energy.
  float speed = 1;

  static OCD_HOST_DEVICE Distortion draw(const Augmentation& limits, const Random& random,
                                         int frames) {
    constexpr float kLogEnergyPerDecibel = 0.230258509F;
    const RandomBits bits = random(0, 0);
    const auto either_way = [&](int word) { return 2 * to_uniform(bits.words[word]) - 1; };
    return {limits.stretched(frames, either_way(0), either_way(3)), limits.warp * either_way(1),
            limits.gain * kLogEnergyPerDecibel * either_way(2), 1 + limits.speed * either_way(3)};
  }
};

}  // namespace ocd::ops
