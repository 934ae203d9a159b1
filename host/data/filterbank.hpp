// Log-mel filterbank energies.
//
// They follow Kaldi's `compute-fbank-feats --dither=0`: samples on the 16-bit scale, whole windows
// only, DC removal, pre-emphasis of 0.97, the Povey window, the power spectrum at the next power of
// two, and triangular mel filters from 20 Hz to the Nyquist frequency. Only the floor differs: no
// energy falls below that of 16-bit quantisation noise.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ocd {

struct FeatureOptions {
  int sample_rate = 16000;
  int mel_bins = 40;
  double window_ms = 25;
  double hop_ms = 10;
};

/// Bin i is centred on the frequency f for which ln(1 + f / 700 Hz) = first + i * step.
struct MelCentres {
  double first;
  double step;
};

MelCentres mel_centres(const FeatureOptions& options);

class Filterbank {
 public:
  /// Throws InputError if the options are out of range or leave a mel filter empty.
  explicit Filterbank(const FeatureOptions& options);

  /// 0 for audio that is shorter than a window.
  std::int64_t frames(std::int64_t samples) const;

  /// [frames, mel_bins] from samples with full scale at 1. Threads may share a filterbank.
  std::vector<float> operator()(std::span<const float> samples) const;

 private:
  /// energies[count, bins] of the frames that start `hop` samples apart.
  void mel_energies(const float* samples, std::int64_t hop, std::int64_t count,
                    float* energies) const;

  std::vector<float> quantisation_noise() const;

  std::int64_t window_;
  std::int64_t hop_;
  std::int64_t frequencies_;  ///< Half the transform's size: no filter reaches the Nyquist bin.
  std::int64_t bins_;
  std::vector<float> cosines_;  ///< [pairs of samples, frequencies]
  std::vector<float> sines_;    ///< [pairs of samples, frequencies]
  std::vector<float> filters_;  ///< [frequencies, bins]
  std::vector<float> floors_;   ///< [bins]
};

}  // namespace ocd
