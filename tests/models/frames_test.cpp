// The network's input: deltas and augmentation, seen directly.
#include "ops/model/frames.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "host/data/filterbank.hpp"
#include "tests/data/fixtures.hpp"
#include "tests/models/back_end_test.hpp"
#include "tests/models/checks.hpp"
#include "tests/support/device_array.hpp"

namespace ocd::test {
namespace {

constexpr FeatureOptions kTelephone{.sample_rate = 8000, .mel_bins = 40};

/// One recording, read as each of several examples. Its deviations are 1.
struct Reading {
  Rows frames;
  ops::Augmentation augmentation;
  Index examples = 12;
  int deltas = 0;
  Vector means = Vector(frames[0].size());
  bool own_means = false;
};

struct Heard {
  Rows frames;
  double speed;
};

class FramesTest : public BackEndTest {
 protected:
  std::vector<Heard> read(const Reading& reading) {
    const Index batch = reading.examples;
    const Index count = std::ssize(reading.frames);
    const Index bins = std::ssize(reading.means);
    Tokens numbers(batch);
    std::iota(numbers.begin(), numbers.end(), 0);
    const DeviceArray<std::int32_t, 1> indices(device(), {batch}, numbers);
    const DeviceArray<std::int32_t, 1> counts(device(), {batch}, Tokens(batch, count));
    const DeviceArray<std::int32_t, 1> lengths(device(), {batch});
    const DeviceArray<float, 3> frames(device(), {batch, count, bins},
                                       concatenate(Script(batch, reading.frames)));
    const DeviceArray<float, 3> statistics(
        device(), {batch, 2, bins}, concatenate(Script(batch, {reading.means, Vector(bins, 1)})));
    const DeviceArray<float, 3> scratch(device(), {3, batch, bins});
    const DeviceBytes distortions(device(), batch * sizeof(ops::Distortion));
    const Buffer update = device().copy_of<ops::Update>(std::vector{ops::Update{7, 3}});
    const Index steps = reading.augmentation.longest(count);
    const Index width = bins * (1 + reading.deltas);
    const DeviceArray<Real, 3> stacked(device(), {batch, steps, width});

    const ops::FramePlan plan{counts.view(),
                              reading.augmentation,
                              {static_cast<const ops::Update*>(update.data()), indices.view()},
                              {static_cast<ops::Distortion*>(distortions.bytes().data), {batch}},
                              scratch.view()[0],
                              scratch.view()[1],
                              scratch.view()[2]};
    const MelCentres centres = mel_centres(kTelephone);
    const ops::MelAxis axis{static_cast<float>(centres.first), static_cast<float>(centres.step)};
    device().for_each_row(batch, ops::PlanFrames{plan, statistics.view(), reading.own_means, axis,
                                                 1, lengths.view()});
    device().for_each_row(steps * batch, ops::StackFrames{plan, frames.view(), 1 + reading.deltas,
                                                          stacked.view().transposed()});
    return split(stacked.download(), width, lengths.download(),
                 distortions.download<ops::Distortion>());
  }

 private:
  /// Checks that the padding is 0.
  static std::vector<Heard> split(const Vector& all, Index width, const Tokens& lengths,
                                  const std::vector<ops::Distortion>& distortions) {
    const Index steps = std::ssize(all) / width / std::ssize(lengths);
    std::vector<Heard> heard;
    for (Index row = 0; row < std::ssize(lengths); ++row) {
      EXPECT_LE(lengths[row], steps);
      heard.push_back({{}, distortions[row].speed});
      for (Index step = 0; step < steps; ++step) {
        const Vector frame = reference::detail::row_or_zeros(all, row * steps + step, width);
        if (step < lengths[row]) {
          heard.back().frames.push_back(frame);
        } else {
          EXPECT_TRUE(all_zero(frame));
        }
      }
    }
    return heard;
  }
};

TEST_P(FramesTest, DeltasHaveKaldisFilters) {
  Rows impulse(9, {0});
  impulse[4] = {100};
  const Rows expected{{0, 0, 4},    {0, 0, 4},   {0, 20, 1}, {0, 10, -4}, {100, 0, -10},
                      {0, -10, -4}, {0, -20, 1}, {0, 0, 4},  {0, 0, 4}};
  const Rows found = read({.frames = impulse, .examples = 1, .deltas = 2})[0].frames;
  EXPECT_TRUE(within(concatenate({found}), concatenate({expected}), 1e-5));
}

TEST_P(FramesTest, DeltasRepeatTheFramesAtTheEnds) {
  const Rows found = read({.frames = {{0}, {10}}, .examples = 1, .deltas = 2})[0].frames;
  EXPECT_TRUE(within(concatenate({found}), {0, 3, 0.5, 10, 3, -0.5}, 1e-5));
}

Vector spectrum_of_tone(double hertz) {
  const std::vector<float> frame = Filterbank(kTelephone)(tone(hertz, kTelephone.sample_rate, 200));
  return {frame.begin(), frame.end()};
}

Index peak_of(const Vector& spectrum) {
  return std::ranges::max_element(spectrum) - spectrum.begin();
}

TEST_P(FramesTest, SpeedMovesAPeakAndChangesTheLengthAsATapeDoes) {
  constexpr double kHertz = 1500;
  Vector speeds;
  for (const auto& [frames, speed] : read({Rows(20, spectrum_of_tone(kHertz)), {.speed = 0.4F}})) {
    speeds.push_back(speed);
    EXPECT_EQ(frames.size(), std::floor(20 / speed));
    EXPECT_LE(std::abs(peak_of(frames.back()) - peak_of(spectrum_of_tone(kHertz * speed))), 1);
  }
  EXPECT_NEAR(std::ranges::min(speeds), 0.7, 0.1);
  EXPECT_NEAR(std::ranges::max(speeds), 1.3, 0.1);
}

TEST_P(FramesTest, SpeedReadsEachBinFromItsFrequencyOverTheSpeed) {
  // Each bin holds its own number, so what is heard tells where it was read.
  Vector ramp(kTelephone.mel_bins);
  std::iota(ramp.begin(), ramp.end(), 0);
  const double lowest = std::log(1 + 20.0 / 700);
  const double spacing = (std::log(1 + 4000.0 / 700) - lowest) / 41;
  for (const auto& [frames, speed] : read({Rows(2, ramp), {.speed = 0.4F}})) {
    Vector expected;
    for (const double bin : ramp) {
      const double hertz = 700 * (std::exp(lowest + (bin + 1) * spacing) - 1) / speed;
      expected.push_back(std::clamp((std::log(1 + hertz / 700) - lowest) / spacing - 1, 0.0, 39.0));
    }
    EXPECT_TRUE(within(frames.at(0), expected, 1e-4));
  }
}

TEST_P(FramesTest, SeveralBandsAreMaskedAlikeInEveryFrame) {
  for (const int bands : {0, 1, 3}) {
    int most_runs = 0;
    for (const Heard& heard : read({Rows(2, Vector(40, 1)), {.band = 2, .bands = bands}})) {
      const Vector& frame = heard.frames.at(0);
      EXPECT_EQ(heard.frames.at(1), frame);
      EXPECT_LE(std::ranges::count(frame, 0), 2 * bands);
      int runs = 0;
      for (std::size_t bin = 0; bin < frame.size(); ++bin) {
        runs += frame[bin] == 0 && (bin == 0 || frame[bin - 1] != 0) ? 1 : 0;
      }
      most_runs = std::max(most_runs, runs);
    }
    EXPECT_EQ(most_runs, bands);
  }
}

TEST_P(FramesTest, ARecordingsOwnMeansMoveWithItsPitchAndLevel) {
  Reading steady{Rows(3, spectrum_of_tone(1000)), {.warp = 2, .gain = 10, .speed = 0.2F}};
  steady.means = steady.frames[0];
  for (const Heard& heard : read(steady)) {
    EXPECT_FALSE(within(heard.frames.at(0), Vector(40), 0.1));
  }
  steady.own_means = true;
  for (const Heard& heard : read(steady)) {
    EXPECT_TRUE(within(heard.frames.at(0), Vector(40), 1e-5));
  }
}

OCD_TEST_ON_BOTH_BACK_ENDS(FramesTest);

}  // namespace
}  // namespace ocd::test
