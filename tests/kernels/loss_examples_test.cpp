// The loss on rows whose answers are known, and that are easy to get wrong.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <ocd/loss.hpp>

#include <cmath>
#include <cstddef>
#include <vector>

#include "tests/kernels/loss_checks.hpp"

namespace ocd::test {
namespace {

LossProblem one_row(const std::vector<double>& logits, const std::vector<Token>& set) {
  return {.steps = 1, .batch = 1, .vocabulary = std::ssize(logits), .rows = {{logits, set}}};
}

class LossExamplesTest : public LossKernelTest {
 protected:
  reference::RowLoss solve(const std::vector<double>& logits, const std::vector<Token>& set) {
    DeviceLoss loss = on_device(one_row(logits, set));
    loss.run();
    return loss.results().front();
  }
};

TEST_P(LossExamplesTest, IsCrossEntropyForOneGoldToken) {
  const reference::RowLoss result = solve({0, 0, 0, 0}, {2});
  EXPECT_NEAR(result.loss, std::log(4), 1e-6);
  EXPECT_TRUE(within(result.gradient, {0.25, 0.25, -0.75, 0.25}, 1e-6));
}

TEST_P(LossExamplesTest, IsZeroForAPerfectModel) {
  for (const double outside : {-kInfinity, -96.0}) {
    const reference::RowLoss result = solve({3, outside, 3, 3}, {0, 2, 3});
    EXPECT_NEAR(result.loss, 0, 1e-6);
    EXPECT_TRUE(within(result.gradient, {0, 0, 0, 0}, 1e-6));
  }
}

TEST_P(LossExamplesTest, TakesALogitOfMinusInfinity) {
  const reference::RowLoss result = solve({0, -kInfinity, 0, 0}, {0, 2});
  EXPECT_NEAR(result.loss, 0.405465, 1e-6);
  EXPECT_TRUE(close(result.gradient, {-1.0 / 6, 0, -1.0 / 6, 1.0 / 3}, 1e-6 + rounding()));
}

TEST_P(LossExamplesTest, TakesLogitsWhoseExponentialsOverflow) {
  for (const double shift : {-200.0, 200.0}) {
    check(one_row({shift, shift + 2, shift - 1, shift + 1}, {0, 3}), {.smoothing = 0.1F});
  }
  check(one_row({-8192, 8192, 0}, {0}));
}

// Rounding the probability to bf16 before subtracting the target would leave nothing of this.
TEST_P(LossExamplesTest, KeepsTheSmallGradientOfAConfidentModel) {
  std::vector<double> logits(32);
  logits[5] = 10;
  const double missing = 31 / (31 + std::exp(10));
  EXPECT_NEAR(solve(logits, {5}).gradient[5], -missing, (2e-3 + rounding()) * missing);
}

INSTANTIATE_TEST_SUITE_P(Cpu, LossExamplesTest, cpu_losses(), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, LossExamplesTest, cuda_losses(), testing::PrintToStringParamName());

/// Three rows of two logits, the last of them at element 2^31.
class LossOffsetsTest : public LossKernelTest {
 protected:
  static constexpr Index kStride = Index{1} << 30;

  std::size_t bytes() const { return (2 * kStride + 2) * size_of(type()); }

  void check_in(void* memory) {
    const LossProblem problem{.steps = 1,
                              .batch = 3,
                              .vocabulary = 2,
                              .rows = {{{0, 1}, {0}}, {{2, 0}, {0}}, {{-1, 3}, {0}}}};
    DeviceLoss loss = on_device(problem);
    LossArguments& call = loss.arguments();
    const View<const Real, 3> dense_logits = call.logits;
    const View<Real, 3> dense_gradient = call.outputs.gradient;
    const View<Real, 3> sparse({memory, type()}, {1, 3, 2}, {0, kStride, 1});
    call.logits = sparse;
    call.outputs.gradient = sparse;

    copy_rows(dense_logits, sparse);
    loss.run();
    copy_rows(sparse, dense_gradient);
    expect_solved(loss, problem);
  }

 private:
  void copy_rows(const View<const Real, 3>& from, const View<Real, 3>& to) {
    std::vector<std::byte> row(2 * size_of(type()));
    for (Index sequence = 0; sequence < 3; ++sequence) {
      device().download(row.data(), from[0][sequence].data.address(), row.size());
      device().upload(to[0][sequence].data.address(), row.data(), row.size());
    }
  }
};

TEST_P(LossOffsetsTest, ReachBeyondThirtyTwoBits) {
  void* sparse = mmap(nullptr, bytes(), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(sparse, MAP_FAILED);
  check_in(sparse);
  munmap(sparse, bytes());
}

class LargeLossOffsetsTest : public LossOffsetsTest {};

TEST_P(LargeLossOffsetsTest, ReachBeyondThirtyTwoBits) {
  const Buffer buffer = device().allocate(bytes());
  check_in(buffer.data());
}

INSTANTIATE_TEST_SUITE_P(Cpu, LossOffsetsTest, cpu_losses(), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, LargeLossOffsetsTest, cuda_losses(),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ocd::test
