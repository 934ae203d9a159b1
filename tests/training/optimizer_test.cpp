#include "host/training/optimizer.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/models/back_end_test.hpp"
#include "tests/models/checks.hpp"
#include "tests/reference/adam.hpp"
#include "tests/support/assertions.hpp"
#include "tests/support/device_array.hpp"

namespace ocd::test {
namespace {

constexpr Schedule kSchedule{
    .peak = 0.1F, .warmup = 2, .decay_start = 3, .decay_steps = 4, .decay_floor = 0.2F};
constexpr double kRates[] = {0.05, 0.1, 0.1, 0.08, 0.06, 0.04, 0.02, 0.02};

TEST(Schedule, RisesHoldsFallsAndStaysAtItsFloor) {
  for (Index update = 1; const double rate : kRates) {
    EXPECT_FLOAT_EQ(kSchedule.at(update++), rate);
  }
}

TEST(Schedule, IsConstantByDefault) {
  EXPECT_EQ(Schedule{.peak = 0.5F}.at(1), 0.5F);
  EXPECT_EQ(Schedule{.peak = 0.5F}.at(1'000'000'000), 0.5F);
}

TEST(Schedule, EachDropMultipliesTheRate) {
  Schedule schedule = kSchedule;
  schedule.drop_factor = 0.5F;
  EXPECT_FLOAT_EQ(schedule.at(4, 2), 0.02F);
}

/// Validations are at updates 1, 2 and so on.
std::vector<Index> updates_that_drop(const Schedule& schedule) {
  Plateau plateau;
  std::vector<Index> updates;
  for (Index update = 1; const Index errors : {9, 9, 8, 9, 8, 8, 7, 9, 9, 9, 9, 9, 9}) {
    if (plateau.observe(schedule, update, errors)) {
      updates.push_back(update);
    }
    ++update;
  }
  EXPECT_EQ(plateau.drops, updates.size());
  return updates;
}

TEST(Plateau, DropsAfterItsPatienceWithNoFewerErrors) {
  using testing::ElementsAre;
  EXPECT_THAT(updates_that_drop({}), ElementsAre());
  EXPECT_THAT(updates_that_drop({.patience = 2}), ElementsAre(5));
  EXPECT_THAT(updates_that_drop({.patience = 2, .most_drops = 3}), ElementsAre(5, 9, 11));
  EXPECT_THAT(updates_that_drop({.patience = 2, .patience_start = 4}), ElementsAre(6));
}

std::vector<double> widened(const std::vector<float>& values) {
  return {values.begin(), values.end()};
}

class AdamTest : public BackEndTest {
 protected:
  /// More than two teams' shares, and not a whole number of them.
  static constexpr Index kSize = 2 * ops::kAdamChunk + 64;
  static constexpr double kNormaliser = 7;
  /// fp32 holds 1 - beta2^t to 2^-24 / (1 - beta2), and a step goes with its square root.
  static constexpr double kTolerance = 0x1p-24 / (1 - 0.999) / 2;

  /// The norms of the normalised gradients lie in turn well above and well below 1.
  void check(const ops::AdamOptions& options) {
    Random random;
    reference::Adam expected{options.beta1,        options.beta2, options.epsilon,
                             options.weight_decay, options.clip,  random.reals(kSize, 0.1)};
    Weights weights(device(), std::vector<float>(expected.weights.begin(), expected.weights.end()));
    ParameterTable table;
    table.add("all", {kSize}, 0);
    Adam adam(device(), options, table);
    const DeviceArray<float, 1> normaliser(device(), {1}, {kNormaliser});
    DeviceBytes update(device(), sizeof(ops::Update));
    DeviceBytes tally(device(), sizeof(ops::Tally));
    tally.upload(std::vector<ops::Tally>(1));

    double norms = 0;
    std::vector<double> averages(kSize);
    for (std::uint32_t number = 1; number <= std::size(kRates); ++number) {
      const std::vector<double> gradient = random.reals(kSize, number % 2 == 0 ? 0.05 : 2);
      const std::vector<float> floats(gradient.begin(), gradient.end());
      device().upload(adam.gradient(), floats.data(), kSize * sizeof(float));
      update.upload(std::vector{ops::Update{0, number, kSchedule.at(number)}});
      adam.step(weights, static_cast<const ops::Update*>(update.bytes().data),
                normaliser.view().data, static_cast<ops::Tally*>(tally.bytes().data));
      norms += expected.step(gradient, kNormaliser, kRates[number - 1]);
      EXPECT_TRUE(close(widened(weights.download()), expected.weights, kTolerance)) << number;
      const double memory = std::min<double>(options.averaging, (number - 1.0) / (number + 9));
      std::ranges::transform(
          averages, expected.weights, averages.begin(),
          [&](double average, double weight) { return memory * average + (1 - memory) * weight; });
    }
    EXPECT_TRUE(close(widened(adam.download().averages), averages, kTolerance));
    EXPECT_TRUE(close(widened(adam.download().means), expected.means, kTolerance));
    EXPECT_TRUE(close(widened(adam.download().variances), expected.variances, kTolerance));
    EXPECT_TRUE(close({tally.download<ops::Tally>()[0].gradient_norms}, {norms}, kTolerance));
    expect_rounded_copy(weights);
  }

  void expect_rounded_copy(const Weights& weights) {
    const DeviceArray<float, 3> working(device(), {1, 1, kSize});
    ops::copy_rows(device(), {{weights.working(), {1, 1, kSize}}, working.view()});
    const DeviceArray<Real, 1> rounded(device(), {kSize}, widened(weights.download()),
                                       storage_type(precision()));
    EXPECT_TRUE(identical(working.download(), rounded.download()));
  }
};

TEST_P(AdamTest, WithNoClippingOrDecay) {
  check({.clip = 0});
}

TEST_P(AdamTest, WithClippingDecoupledDecayAndAveraging) {
  check({.beta1 = 0.8F,
         .beta2 = 0.95F,
         .epsilon = 1e-3F,
         .weight_decay = 0.3F,
         .clip = 1,
         .averaging = 0.3F});
}

TEST_P(AdamTest, ARunningStatisticFollowsItsBatchesAndIsNotLearned) {
  ParameterTable table;
  const Index before = table.add("before", {1}, 0).offset;
  const Index running = table.track("running", {1}).offset;
  const Index after = table.add("after", {1}, 0).offset;
  Weights weights(device(), table.initial_values(1));
  Adam adam(device(), {.weight_decay = 0.5F}, table);
  const DeviceArray<float, 1> normaliser(device(), {1}, {5});
  DeviceBytes tally(device(), sizeof(ops::Tally));
  tally.upload(std::vector<ops::Tally>(1));

  // It is the mean of the first ten batches, 55, and then moves a tenth of the way.
  const double expected[] = {10, 15, 20, 25, 30, 35, 40, 45, 50, 55, 60.5, 66.45};
  for (std::uint32_t number = 1; number <= std::size(expected); ++number) {
    std::vector<float> gradient(table.size());
    gradient[before] = 3;
    gradient[after] = -4;
    gradient[running] = 10.0F * static_cast<float>(number);
    device().upload(adam.gradient(), gradient.data(), gradient.size() * sizeof(float));
    const Buffer update = device().copy_of<ops::Update>(std::vector{ops::Update{0, number, 0.1F}});
    adam.step(weights, static_cast<const ops::Update*>(update.data()), normaliser.view().data,
              static_cast<ops::Tally*>(tally.bytes().data));
    EXPECT_FLOAT_EQ(weights.download()[running], expected[number - 1]);
  }
  EXPECT_FLOAT_EQ(tally.download<ops::Tally>()[0].gradient_norms, std::size(expected));
  EXPECT_LT(weights.download()[before], -0.5);
  EXPECT_GT(weights.download()[after], 0.5);
}

TEST_P(AdamTest, WeightNoiseIsGaussianWithItsDeviationAndNewInEachUpdate) {
  constexpr float kDeviation = 0.25F;
  const Weights clean(device(), std::vector(kSize, 3.0F));
  Weights noisy(device(), std::vector(kSize, 0.0F));
  const auto draw = [&](std::uint32_t number, float deviation) {
    const Buffer update = device().copy_of<ops::Update>(
        std::vector{ops::Update{.number = number, .weight_noise = deviation}});
    noisy.assign_with_noise(clean, static_cast<const ops::Update*>(update.data()));
    return noisy.download();
  };
  EXPECT_EQ(draw(1, 0), clean.download());
  const std::vector<float> first = draw(1, kDeviation);
  expect_rounded_copy(noisy);
  double mean = 0;
  double variance = 0;
  double inside = 0;
  for (const float weight : first) {
    const double normal = (weight - 3) / kDeviation;
    mean += normal / kSize;
    variance += normal * normal / kSize;
    inside += std::abs(normal) < 1 ? 1 : 0;
  }
  EXPECT_NEAR(mean, 0, 4 / std::sqrt(kSize));
  EXPECT_NEAR(variance, 1, 4 * std::sqrt(2.0 / kSize));
  expect_binomial(inside, kSize, 0.6827);
  EXPECT_NE(first[0], first[ops::kAdamChunk]);
  EXPECT_NE(draw(2, kDeviation), first);
}

OCD_TEST_ON_BOTH_BACK_ENDS(AdamTest);
OCD_TEST_IN_BF16(AdamTest);

}  // namespace
}  // namespace ocd::test
