// How the model tests compare results.
#pragma once

#include <gtest/gtest.h>

#include "tests/models/device_lesson.hpp"
#include "tests/support/assertions.hpp"

namespace ocd::test {

/// Relative errors.
struct ModelTolerance {
  double scores;
  double gradients;
};

/// A score lies behind four stages: two encoder layers, the decoder's cell and its attention. Each
/// may cost two unit roundoffs, which are 2^-11 in TF32 and 2^-8 in bf16, and a gradient passes
/// through each twice. In fp32 the activations' absolute error of 1e-7 on values near 0.05, and the
/// hardware's exponential, cost more than rounding does.
inline ModelTolerance model_tolerance(Precision precision) {
  const double unit = precision == Precision::bf16   ? 0x1p-8
                      : precision == Precision::tf32 ? 0x1p-11
                                                     : 0x1p-18;
  return {.scores = 8 * unit, .gradients = 16 * unit};
}

inline void expect_close(const Tensors& actual, const Tensors& expected, double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, values] : expected) {
    EXPECT_TRUE(close(actual.at(name), values, tolerance)) << name;
  }
}

/// The same actions, and up to the order of fp32 sums the same loss and gradient.
inline void expect_same_lesson(const Learned& actual, const Learned& expected) {
  const ModelTolerance tolerance = model_tolerance(Precision::fp32);
  ASSERT_EQ(actual.actions, expected.actions);
  EXPECT_TRUE(close({actual.tally.loss}, {expected.tally.loss}, tolerance.scores));
  expect_close(actual.gradients, expected.gradients, tolerance.gradients);
}

inline testing::AssertionResult all_zero(const Vector& values) {
  return identical(values, Vector(values.size()));
}

/// A count may stray by four deviations.
inline void expect_binomial(double count, double trials, double chance) {
  EXPECT_NEAR(count, trials * chance, 4 * std::sqrt(trials * chance * (1 - chance)));
}

/// The tiny model with dropout and every kind of augmentation.
inline RecogniserOptions noisy_options() {
  RecogniserOptions options = kTinyOptions;
  options.encoder.dropout = 0.25F;
  options.augmentation = {
      .tempo = 0.3F, .warp = 1, .gain = 3, .band = 1, .gap = 2, .gap_period = 5};
  return options;
}

}  // namespace ocd::test
