// A block of frames is transformed by matrix products. Phase is measured from the middle of a
// frame, which leaves the power as it is and halves the work: the windowed cosines are then even
// and the sines odd, so each needs only the sums, or the differences, of samples that mirror each
// other.
#include "host/data/filterbank.hpp"

#include <dnnl.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <numbers>
#include <stdexcept>

#include "host/common/error.hpp"
#include "host/data/audio.hpp"

namespace ocd {
namespace {

constexpr float kPreemphasis = 0.97F;
constexpr double kPoveyPower = 0.85;
constexpr double kLowestFrequency = 20;
constexpr int kMaxSamples = 4096;  ///< Of a window or a hop. The matrix grows with the square.
constexpr std::int64_t kBlockFrames = 256;

std::int64_t samples_in(const char* name, double milliseconds, int sample_rate, int minimum) {
  const double samples = std::floor(sample_rate * milliseconds / 1000);
  if (!(samples >= minimum && samples <= kMaxSamples)) {
    throw InputError(name, " must come to between ", minimum, " and ", kMaxSamples,
                     " samples, but ", milliseconds, " ms at ", sample_rate, " Hz is ", samples);
  }
  return static_cast<std::int64_t>(samples);
}

/// Samples i and window - 1 - i are a pair. The outermost is left out, as the window is 0 there.
std::int64_t pairs_in(std::int64_t window) {
  return (window - 1) / 2;
}

/// [pairs, frequencies]: `wave` under the Povey window, on the 16-bit scale.
std::vector<float> windowed_waves(std::int64_t window, std::int64_t frequencies,
                                  double (*wave)(double)) {
  const double middle = static_cast<double>(window - 1) / 2;
  const double radians_step = std::numbers::pi / static_cast<double>(frequencies);
  std::vector<float> waves;
  for (std::int64_t i = 1; i <= pairs_in(window); ++i) {
    const double time = static_cast<double>(i) - middle;
    const double hann = 0.5 + 0.5 * std::cos(std::numbers::pi * time / middle);
    const double share = time == 0 ? 0.5 : 1;  // A middle sample is paired with itself.
    const double weight = kPcm16Scale * share * std::pow(hann, kPoveyPower);
    for (std::int64_t k = 0; k < frequencies; ++k) {
      const double phase = radians_step * static_cast<double>(k) * time;
      waves.push_back(static_cast<float>(weight * wave(phase)));
    }
  }
  return waves;
}

/// Removes a frame's mean, pre-emphasises it, and gives the sum and the difference of each pair.
void fold_frame(const float* frame, std::int64_t window, float* sums, float* differences) {
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (std::int64_t i = 0; i < window; ++i) {
    total += frame[i];
  }
  const float mean = total / static_cast<float>(window);
  const auto emphasised = [&](std::int64_t i) {
    return (frame[i] - mean) - kPreemphasis * (frame[i - 1] - mean);
  };
  const std::int64_t pairs = pairs_in(window);
#pragma omp simd
  for (std::int64_t pair = 0; pair < pairs; ++pair) {
    const float early = emphasised(1 + pair);
    const float late = emphasised(window - 2 - pair);
    sums[pair] = early + late;
    differences[pair] = early - late;
  }
}

constexpr double kMelScale = 1127;

double mel(double hertz) {
  return kMelScale * std::log1p(hertz / 700);
}

double mel_spacing(const FeatureOptions& options) {
  return (mel(options.sample_rate / 2.0) - mel(kLowestFrequency)) / (options.mel_bins + 1);
}

std::vector<float> mel_filters(std::int64_t frequencies, const FeatureOptions& options) {
  const int bins = options.mel_bins;
  if (bins < 1 || bins > frequencies) {
    throw InputError("features.mel_bins must be between 1 and ", frequencies,
                     " at this features.window_ms and sample rate, but is ", bins);
  }
  const double nyquist = options.sample_rate / 2.0;
  const double hertz_step = nyquist / static_cast<double>(frequencies);
  const double mel_step = mel_spacing(options);

  std::vector<float> filters(frequencies * bins);
  for (int bin = 0; bin < bins; ++bin) {
    const double centre = mel(kLowestFrequency) + (bin + 1) * mel_step;
    bool empty = true;
    for (std::int64_t k = 0; k < frequencies; ++k) {
      const double distance = std::abs(mel(hertz_step * static_cast<double>(k)) - centre);
      if (distance < mel_step) {
        filters[k * bins + bin] = static_cast<float>(1 - distance / mel_step);
        empty = false;
      }
    }
    if (empty) {
      throw InputError("mel_bins is too large: with ", bins, " at ", options.sample_rate,
                       " Hz and a window of ", options.window_ms, " ms, a filter is empty");
    }
  }
  return filters;
}

/// product[rows, columns] = left[rows, inner] * right[inner, columns]
void multiply(const float* left, const std::vector<float>& right, std::int64_t rows,
              std::int64_t columns, float* product) {
  const std::int64_t inner = std::ssize(right) / columns;
  if (dnnl_sgemm('N', 'N', rows, columns, inner, 1, left, inner, right.data(), columns, 0, product,
                 columns) != dnnl_success) {
    throw std::runtime_error("oneDNN's sgemm failed");
  }
}

std::unique_ptr<float[]> scratch(std::int64_t size) {
  return std::make_unique_for_overwrite<float[]>(size);
}

}  // namespace

MelCentres mel_centres(const FeatureOptions& options) {
  const double step = mel_spacing(options);
  return {(mel(kLowestFrequency) + step) / kMelScale, step / kMelScale};
}

Filterbank::Filterbank(const FeatureOptions& options)
    : window_(samples_in("window_ms", options.window_ms, options.sample_rate, 3)),
      hop_(samples_in("hop_ms", options.hop_ms, options.sample_rate, 1)),
      frequencies_(static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(window_) / 2)),
      bins_(options.mel_bins),
      cosines_(windowed_waves(window_, frequencies_, [](double phase) { return std::cos(phase); })),
      sines_(windowed_waves(window_, frequencies_, [](double phase) { return std::sin(phase); })),
      filters_(mel_filters(frequencies_, options)),
      floors_(quantisation_noise()) {}

std::int64_t Filterbank::frames(std::int64_t samples) const {
  return samples < window_ ? 0 : 1 + (samples - window_) / hop_;
}

std::vector<float> Filterbank::operator()(std::span<const float> samples) const {
  const std::int64_t total = frames(std::ssize(samples));
  std::vector<float> features(total * bins_);
  for (std::int64_t first = 0; first < total; first += kBlockFrames) {
    const std::int64_t count = std::min(kBlockFrames, total - first);
    mel_energies(&samples[first * hop_], hop_, count, &features[first * bins_]);
  }
  for (std::int64_t frame = 0; frame < total; ++frame) {
    float* energies = &features[frame * bins_];
    for (std::int64_t bin = 0; bin < bins_; ++bin) {
      energies[bin] = std::log(std::max(energies[bin], floors_[bin]));
    }
  }
  return features;
}

void Filterbank::mel_energies(const float* samples, std::int64_t hop, std::int64_t count,
                              float* energies) const {
  const std::int64_t pairs = pairs_in(window_);
  const auto sums = scratch(count * pairs);
  const auto differences = scratch(count * pairs);
  for (std::int64_t frame = 0; frame < count; ++frame) {
    fold_frame(samples + frame * hop, window_, &sums[frame * pairs], &differences[frame * pairs]);
  }

  const auto real = scratch(count * frequencies_);
  const auto imaginary = scratch(count * frequencies_);
  multiply(sums.get(), cosines_, count, frequencies_, real.get());
  multiply(differences.get(), sines_, count, frequencies_, imaginary.get());

  float* powers = real.get();
  for (std::int64_t i = 0; i < count * frequencies_; ++i) {
    powers[i] = real[i] * real[i] + imaginary[i] * imaginary[i];
  }
  multiply(powers, filters_, count, bins_, energies);
}

// Under Kaldi's floor of 1e-7, digital silence lies so far below any recording that it would rule
// the variance. So the floor is the expected energy of 16-bit rounding: white noise with a variance
// of 1/12 of a step squared, whose energy is that of an impulse at each place in the frame, summed.
std::vector<float> Filterbank::quantisation_noise() const {
  std::vector<float> impulse(2 * window_ - 1);
  impulse[window_ - 1] = 1 / (kPcm16Scale * std::sqrt(12.0F));
  std::vector<float> energies(window_ * bins_);
  mel_energies(impulse.data(), 1, window_, energies.data());

  std::vector<float> noise(bins_);
  for (std::size_t i = 0; i < energies.size(); ++i) {
    noise[i % bins_] += energies[i];
  }
  return noise;
}

}  // namespace ocd
