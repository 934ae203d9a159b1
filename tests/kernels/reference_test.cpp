// The references are checked too: against finite differences, and values worked out by hand.
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include "tests/reference/error.hpp"
#include "tests/reference/loss.hpp"
#include "tests/reference/oracle.hpp"
#include "tests/reference/recurrent.hpp"
#include "tests/support/assertions.hpp"
#include "tests/support/layer_problem.hpp"

namespace ocd::test {
namespace {

/// The gradient with respect to `values` of a function that reads them, by central differences.
std::vector<double> finite_differences(std::vector<double>& values,
                                       const std::function<double()>& function) {
  constexpr double kStep = 1e-5;
  std::vector<double> gradient;
  for (double& value : values) {
    const double original = value;
    value = original + kStep;
    const double above = function();
    value = original - kStep;
    const double below = function();
    value = original;
    gradient.push_back((above - below) / (2 * kStep));
  }
  return gradient;
}

double dot(const std::vector<double>& left, const std::vector<double>& right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

TEST(ReferenceTest, RecurrentGradientsMatchFiniteDifferences) {
  using reference::LayerInputs;
  for (const Cell cell : {Cell::lstm, Cell::gru}) {
    LayerProblem problem =
        random_problem({cell, Direction::both, {4, 3, 2, 3}, {4, 0, 2}}, RealType::fp32);
    reference::LayerOutputs& from = problem.output_gradients;
    const LayerInputs gradients = reference::layer_backward(problem.layer, problem.inputs, from);

    fill_padding(problem.layer, from.sequences, 0);
    const auto loss = [&] {
      const auto outputs = reference::layer_forward(problem.layer, problem.inputs);
      return dot(outputs.sequences, from.sequences) + dot(outputs.final_hidden, from.final_hidden) +
             dot(outputs.final_cell, from.final_cell);
    };
    for (const auto part :
         {&LayerInputs::sequences, &LayerInputs::input_weights, &LayerInputs::recurrent_weights,
          &LayerInputs::input_bias, &LayerInputs::recurrent_bias, &LayerInputs::initial_hidden,
          &LayerInputs::initial_cell}) {
      EXPECT_TRUE(close(gradients.*part, finite_differences(problem.inputs.*part, loss), 1e-8));
    }
  }
}

TEST(ReferenceTest, LossGradientMatchesFiniteDifferences) {
  reference::LossRow row{.logits = Random().reals(7, 3), .set = {5, 1}, .end_regret = 3};
  const LossOptions options{.temperature = 0.7F, .smoothing = 0.1F};
  const auto loss = [&] { return reference::row_loss(row, options).loss; };
  const std::vector<double> gradient = reference::row_loss(row, options).gradient;
  EXPECT_TRUE(close(gradient, finite_differences(row.logits, loss), 1e-8));
}

TEST(ReferenceTest, TargetWeighsTokensByTheirRegret) {
  const reference::LossRow row{.logits = {0, 0, -kInfinity, 0}, .set = {3}, .end_regret = 2};
  const auto halving = static_cast<float>(1 / std::log(2));
  EXPECT_TRUE(within(reference::dense_target(row, {.temperature = halving}),
                     {1.0 / 7, 2.0 / 7, 0, 4.0 / 7}, 1e-7));
  EXPECT_TRUE(
      within(reference::dense_target(row, {.smoothing = 0.75F}), {0.25, 0.25, 0, 0.5}, 1e-7));
}

TEST(ReferenceTest, EditDistanceCountsUnitCosts) {
  EXPECT_EQ(reference::edit_distance({1, 2, 3, 4, 5}, {6, 7, 8, 1, 2}), 5);
  EXPECT_EQ(reference::edit_distance({1, 2, 3}, {1, 3}), 1);
  EXPECT_EQ(reference::edit_distance({}, {1, 3}), 2);
}

TEST(ReferenceTest, NanPassesNoComparison) {
  EXPECT_EQ(reference::relative_error({1, kNan}, {1, 2}), kInfinity);
  EXPECT_FALSE(close({1, kNan}, {1, 2}, 1));
  EXPECT_FALSE(close({1, 2}, {1, kNan}, 1));
  EXPECT_FALSE(within({kNan}, {0}, kInfinity));
  EXPECT_FALSE(identical({kNan}, {kNan}));
}

}  // namespace
}  // namespace ocd::test
