// The variants of the loss, and how its tests compare results.
#pragma once

#include <gtest/gtest.h>

#include <ocd/loss.hpp>

#include <cmath>
#include <vector>

#include "tests/reference/loss.hpp"
#include "tests/support/assertions.hpp"
#include "tests/support/device_loss.hpp"
#include "tests/support/device_test.hpp"

namespace ocd::test {

struct LossKernel {
  LossStrategy strategy;
  RealType type;
};

class LossKernelTest : public VariantTest<LossKernel> {
 protected:
  /// Of exponentials, logarithms and sums in fp32.
  static constexpr double kArithmetic = 1e-5;

  RealType type() const { return variant().type; }

  /// The most that storing a gradient changes it, relatively.
  double rounding() const { return type() == RealType::bf16 ? 0x1p-8 : 0x1p-24; }

  DeviceLoss on_device(const LossProblem& problem, LossOptions options = {},
                       const LossLayout& layout = {}) {
    options.strategy = variant().strategy;
    return {device(), options, type(), problem, layout};
  }

  /// Most of a long row's gradient is too small to count in its norm, so each element has its own
  /// bound: the arithmetic's error on the probability and the target, and then one rounding.
  void expect_row(const reference::RowLoss& actual, const reference::LossRow& row,
                  const LossOptions& options) const {
    const reference::RowLoss expected = reference::row_loss(row, options);
    std::vector<double> bounds(row.logits.size());
    if (row.set.empty()) {
      EXPECT_EQ(actual.loss, 0);
    } else {
      EXPECT_NEAR(actual.loss, expected.loss, kArithmetic * (1 + expected.loss));
      const std::vector<double> target = reference::dense_target(row, options);
      for (std::size_t token = 0; token < bounds.size(); ++token) {
        const double gradient = expected.gradient[token];
        const double terms = std::abs(gradient + 2 * options.gradient_scale * target[token]);
        bounds[token] = kArithmetic * terms + rounding() * std::abs(gradient) + kUnderflow;
      }
    }
    EXPECT_TRUE(within(actual.gradient, expected.gradient, bounds));
  }

  void expect_solved(DeviceLoss& loss, const LossProblem& problem) const {
    const std::vector<reference::RowLoss> results = loss.results();
    for (std::size_t row = 0; row < results.size() && !HasFailure(); ++row) {
      SCOPED_TRACE(testing::Message() << "vocabulary " << problem.vocabulary << ", row " << row
                                      << ", set of " << problem.rows[row].set.size());
      expect_row(results[row], problem.rows[row], loss.arguments().options);
    }
    EXPECT_TRUE(loss.gaps_are_untouched());
  }

  void check(const LossProblem& problem, const LossOptions& options = {},
             const LossLayout& layout = {}) {
    DeviceLoss loss = on_device(problem, options, layout);
    loss.run();
    expect_solved(loss, problem);
  }

 private:
  /// Below this, fp32 may flush to zero.
  static constexpr double kUnderflow = 1e-37;
};

inline auto cpu_losses() {
  return testing::Values(Variant{"GeneralFp32", LossKernel{LossStrategy::general, RealType::fp32}});
}

inline auto cuda_losses() {
  return testing::Values(
      Variant{"GeneralFp32", LossKernel{LossStrategy::general, RealType::fp32}},
      Variant{"GeneralBf16", LossKernel{LossStrategy::general, RealType::bf16}},
      Variant{"ResidentFp32", LossKernel{LossStrategy::resident, RealType::fp32}},
      Variant{"ResidentBf16", LossKernel{LossStrategy::resident, RealType::bf16}});
}

}  // namespace ocd::test
