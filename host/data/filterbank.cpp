// All that happens to a frame before its power is taken is linear, so it is one matrix, and a block
// of frames takes two matrix products: one to spectra, and one from powers to mel energies.
#include "host/data/filterbank.hpp"

#include <dnnl.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <memory>
#include <numbers>
#include <numeric>
#include <stdexcept>

#include "host/common/error.hpp"
#include "host/data/audio.hpp"

namespace ocd {
namespace {

constexpr double kPreemphasis = 0.97;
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

/// The weight of each sample of a frame in the spectrum at `radians` a sample. It applies the steps
/// to a complex sinusoid, each transposed and in reverse order.
std::vector<std::complex<double>> spectrum_weights(std::int64_t window, double radians) {
  std::vector<std::complex<double>> weights(window);
  for (std::int64_t i = 0; i < window; ++i) {
    const auto position = static_cast<double>(i);
    const double turn = position / static_cast<double>(window - 1);
    const double hann = 0.5 - 0.5 * std::cos(2 * std::numbers::pi * turn);
    weights[i] = std::polar(kPcm16Scale * std::pow(hann, kPoveyPower), -radians * position);
  }
  // The first sample has no predecessor, but the window is 0 there.
  for (std::int64_t i = 0; i + 1 < window; ++i) {
    weights[i] -= kPreemphasis * weights[i + 1];
  }
  const auto mean = std::reduce(weights.begin(), weights.end()) / static_cast<double>(window);
  for (std::complex<double>& weight : weights) {
    weight -= mean;
  }
  return weights;
}

std::vector<float> transform_matrix(std::int64_t window, std::int64_t frequencies) {
  std::vector<float> matrix(window * 2 * frequencies);
  const double step = std::numbers::pi / static_cast<double>(frequencies);
  for (std::int64_t k = 0; k < frequencies; ++k) {
    const auto weights = spectrum_weights(window, step * static_cast<double>(k));
    for (std::int64_t i = 0; i < window; ++i) {
      matrix[2 * i * frequencies + k] = static_cast<float>(weights[i].real());
      matrix[(2 * i + 1) * frequencies + k] = static_cast<float>(weights[i].imag());
    }
  }
  return matrix;
}

double mel(double hertz) {
  return 1127 * std::log1p(hertz / 700);
}

std::vector<float> mel_filters(std::int64_t frequencies, const FeatureOptions& options) {
  const int bins = options.mel_bins;
  if (bins < 1 || bins > frequencies) {
    throw InputError("mel_bins must be between 1 and ", frequencies, ", but is ", bins);
  }
  const double nyquist = options.sample_rate / 2.0;
  const double hertz_step = nyquist / static_cast<double>(frequencies);
  const double mel_step = (mel(nyquist) - mel(kLowestFrequency)) / (bins + 1);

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

Filterbank::Filterbank(const FeatureOptions& options)
    : window_(samples_in("window_ms", options.window_ms, options.sample_rate, 3)),
      hop_(samples_in("hop_ms", options.hop_ms, options.sample_rate, 1)),
      frequencies_(static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(window_) / 2)),
      bins_(options.mel_bins),
      transform_(transform_matrix(window_, frequencies_)),
      filters_(mel_filters(frequencies_, options)),
      floors_(quantisation_noise()) {}

// Under Kaldi's floor of 1e-7, digital silence lies so far below any recording that it would rule
// the variance. So the floor is the expected energy of 16-bit rounding, which is white noise with a
// variance of 1/12 of a step squared. The rows of the transform are the spectra of unit impulses.
std::vector<float> Filterbank::quantisation_noise() const {
  constexpr float kVariance = 1 / (12 * kPcm16Scale * kPcm16Scale);
  std::vector<float> impulses(window_ * bins_);
  mel_energies(transform_.data(), window_, impulses.data());
  std::vector<float> noise(bins_);
  for (std::size_t i = 0; i < impulses.size(); ++i) {
    noise[i % bins_] += kVariance * impulses[i];
  }
  return noise;
}

void Filterbank::mel_energies(const float* spectra, std::int64_t count, float* energies) const {
  const auto powers = scratch(count * frequencies_);
  for (std::int64_t frame = 0; frame < count; ++frame) {
    const float* real = spectra + 2 * frame * frequencies_;
    const float* imaginary = real + frequencies_;
    for (std::int64_t k = 0; k < frequencies_; ++k) {
      powers[frame * frequencies_ + k] = real[k] * real[k] + imaginary[k] * imaginary[k];
    }
  }
  multiply(powers.get(), filters_, count, bins_, energies);
}

std::int64_t Filterbank::frames(std::int64_t samples) const {
  return samples < window_ ? 0 : 1 + (samples - window_) / hop_;
}

std::vector<float> Filterbank::operator()(std::span<const float> samples) const {
  const std::int64_t total = frames(std::ssize(samples));
  std::vector<float> features(total * bins_);
  const auto windows = scratch(kBlockFrames * window_);
  const auto spectra = scratch(kBlockFrames * 2 * frequencies_);

  for (std::int64_t first = 0; first < total; first += kBlockFrames) {
    const std::int64_t count = std::min(kBlockFrames, total - first);
    for (std::int64_t frame = 0; frame < count; ++frame) {
      std::copy_n(&samples[(first + frame) * hop_], window_, &windows[frame * window_]);
    }
    multiply(windows.get(), transform_, count, 2 * frequencies_, spectra.get());
    mel_energies(spectra.get(), count, &features[first * bins_]);
  }

  for (std::int64_t frame = 0; frame < total; ++frame) {
    float* energies = &features[frame * bins_];
    for (std::int64_t bin = 0; bin < bins_; ++bin) {
      energies[bin] = std::log(std::max(energies[bin], floors_[bin]));
    }
  }
  return features;
}

}  // namespace ocd
