#include "host/data/features.hpp"

#include <algorithm>
#include <complex>
#include <numeric>
#include <random>

#include "tests/data/fixtures.hpp"

namespace ocd {
namespace {

using testing::ElementsAreArray;

std::vector<float> noise(int samples, double low, double high) {
  std::mt19937 engine(1);
  std::uniform_real_distribution<double> uniform(low, high);
  std::vector<float> signal(samples);
  std::ranges::generate(signal, [&] { return static_cast<float>(uniform(engine)); });
  return signal;
}

/// Kaldi's steps one by one in fp64, with a naive DFT.
std::vector<double> reference_powers(std::span<const float> samples) {
  const int window = static_cast<int>(samples.size());
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / window;
  std::vector<double> frame(window);
  for (int i = 0; i < window; ++i) {
    const double emphasised = (samples[i] - mean) - 0.97 * (samples[std::max(i - 1, 0)] - mean);
    const double hann = 0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / (window - 1));
    frame[i] = 32768 * emphasised * std::pow(hann, 0.85);
  }
  const int padded = 1 << static_cast<int>(std::ceil(std::log2(window)));
  std::vector<double> powers;
  for (int k = 0; k < padded / 2; ++k) {
    std::complex<double> sum;
    for (int i = 0; i < window; ++i) {
      sum += frame[i] * std::polar(1.0, -2 * std::numbers::pi * k * i / padded);
    }
    powers.push_back(std::norm(sum));
  }
  return powers;
}

double reference_log_mel(const std::vector<double>& powers, int bin,
                         const FeatureOptions& options) {
  const auto mel = [](double hertz) { return 1127 * std::log(1 + hertz / 700); };
  const double nyquist = options.sample_rate / 2.0;
  const auto edge = [&](int i) {
    return mel(20) + i * (mel(nyquist) - mel(20)) / (options.mel_bins + 1);
  };
  double energy = 0;
  for (std::size_t k = 0; k < powers.size(); ++k) {
    const double at = mel(nyquist * static_cast<double>(k) / static_cast<double>(powers.size()));
    const double rising = (at - edge(bin)) / (edge(bin + 1) - edge(bin));
    const double falling = (edge(bin + 2) - at) / (edge(bin + 2) - edge(bin + 1));
    energy += powers[k] * std::max(0.0, std::min(rising, falling));
  }
  return std::log(energy);
}

TEST(Filterbank, AgreesWithANaiveDft) {
  struct Case {
    FeatureOptions options;
    int window;
    int hop;
  };
  // The last two have an odd window, and one that needs no padding.
  for (const auto& [options, window, hop] :
       {Case{{8000, 40}, 200, 80}, Case{{16000, 80}, 400, 160}, Case{{22050, 23}, 551, 220},
        Case{{8000, 1, 32, 40}, 256, 320}}) {
    const std::vector<float> signal = noise(window + 300 * hop - 1, -0.2, 0.6);
    const std::vector<float> features = Filterbank(options)(signal);
    ASSERT_EQ(features.size(), 300U * options.mel_bins);
    for (const int frame : {0, 1, 255, 256, 299}) {
      const auto powers = reference_powers(std::span(signal).subspan(frame * hop, window));
      for (int bin = 0; bin < options.mel_bins; ++bin) {
        ASSERT_NEAR(features[frame * options.mel_bins + bin],
                    reference_log_mel(powers, bin, options), 1e-3)
            << options.sample_rate << " Hz, frame " << frame << ", bin " << bin;
      }
    }
  }
}

TEST(Filterbank, DigitalSilenceHasTheEnergyOfQuantisationNoise) {
  const Filterbank filterbank({.sample_rate = 8000});
  const std::vector<float> silence = filterbank(std::vector<float>(200));

  // Rounding errors, made 1000 times louder so that the floor does not touch them.
  constexpr double kGain = 1000;
  const std::vector<float> loud = filterbank(noise(160'000, -kGain / 65536, kGain / 65536));
  for (int bin = 0; bin < 40; ++bin) {
    double energy = 0;
    for (std::size_t i = bin; i < loud.size(); i += 40) {
      energy += std::exp(loud[i]) / (kGain * kGain) / static_cast<double>(loud.size()) * 40;
    }
    EXPECT_NEAR(silence[bin], std::log(energy), 0.15) << "bin " << bin;
  }
}

TEST(Filterbank, BadOptionsAreNamed) {
  EXPECT_THAT([] { Filterbank({.sample_rate = 0}); }, is_refused_with("0 Hz"));
  EXPECT_THAT([] { Filterbank({.mel_bins = 0}); }, is_refused_with("mel_bins"));
  EXPECT_THAT([] { Filterbank({8000, 128}); }, is_refused_with("mel_bins", "empty"));
  EXPECT_THAT([] { Filterbank({.window_ms = 0.025}); }, is_refused_with("window_ms"));
  EXPECT_THAT([] { Filterbank({.hop_ms = -10}); }, is_refused_with("hop_ms"));
}

using Features = FolderTest;

TEST_F(Features, AudioAtAnotherRateIsResampled) {
  const auto file = write_sound("a.wav", tone(440, 16000, 16000), 16000);
  EXPECT_EQ(compute_features({{.audio = file}}, {.sample_rate = 8000}).frames(0), 98);
  EXPECT_EQ(compute_features({{.audio = file}}, {.sample_rate = 16000}).frames(0), 98);
}

TEST_F(Features, Pcm16AndFloatGiveTheSame) {
  const std::vector<float> signal = tone(440, 16000, 1600);
  const FeatureSet features =
      compute_features({{.audio = write_sound("a.wav", signal, 16000, kPcm16Wav)},
                        {.audio = write_sound("b.wav", signal, 16000, kFloatWav)}},
                       {});
  EXPECT_EQ(features.frames(0), 8);
  EXPECT_THAT(features[1], ElementsAreArray(features[0].begin(), features[0].end()));
}

TEST_F(Features, OnlyWholeWindowsOfTheSegmentAreFrames) {
  const auto file = write_sound("a.wav", tone(440, 16000, 16000), 16000);
  const FeatureSet features = compute_features({{.audio = file, .duration = 399.0 / 16000},
                                                {.audio = file, .duration = 400.0 / 16000},
                                                {.audio = file, .offset = 0.5}},
                                               {});
  EXPECT_EQ(features.frames(0), 0);
  EXPECT_EQ(features.frames(1), 1);
  EXPECT_EQ(features.frames(2), 48);
}

TEST_F(Features, FirstBadUtteranceIsReportedWithItsOrigin) {
  const std::vector<Utterance> utterances{
      {.audio = write_sound("a.wav", tone(440, 16000, 1600), 16000), .origin = "m:1"},
      {.audio = path("b.wav"), .origin = "m:2"},
      {.audio = path("c.wav"), .origin = "m:3"}};
  EXPECT_THAT([&] { compute_features(utterances, {}); }, is_refused_with("m:2: ", "b.wav"));
}

TEST_F(Features, ReadyOnesAreReadAndChecked) {
  const std::vector<Utterance> good{{.origin = "m:1", .features = write("a", "[\n1 2\n3 4 ]\n")}};
  const FeatureSet features = compute_features(good, {.mel_bins = 2});
  EXPECT_THAT(features[0], ElementsAreArray({1, 2, 3, 4}));
  EXPECT_THAT([&] { compute_features(good, {.mel_bins = 1000}); },
              is_refused_with("m:1: ", "2 columns", "features.mel_bins is 1000"));
  const std::vector<Utterance> bad{{.origin = "m:2", .features = write("b", "[\n1 nan ]\n")}};
  EXPECT_THAT([&] { compute_features(bad, {.mel_bins = 2}); }, is_refused_with("m:2: "));
}

std::int64_t resident_bytes() {
  std::int64_t mapped = 0;
  std::int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * getpagesize();
}

TEST(FeatureSet, CopyingLeavesNothingResident) {
  const std::vector<float> values = noise(80 * 1001, -1, 1);
  const FeatureSet features(80, std::vector(100, values));
  std::vector<float> out(values.size());
  const std::int64_t before = resident_bytes();
  for (std::size_t i = 0; i < features.size(); ++i) {
    features.copy(i * 37 % features.size(), out.data());
  }
  EXPECT_LT(resident_bytes() - before, 4 << 20) << "of 32 MB";
  EXPECT_EQ(out, values);
}

}  // namespace
}  // namespace ocd
