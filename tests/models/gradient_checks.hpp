// Holds a lesson on a device to the fp64 model, and its gradient to that model's differences.
#pragma once

#include <gtest/gtest.h>

#include <numeric>

#include "tests/models/back_end_test.hpp"
#include "tests/models/checks.hpp"
#include "tests/support/numbers.hpp"

namespace ocd::test {

inline double dot(const Vector& one, const Vector& other) {
  return std::inner_product(one.begin(), one.end(), other.begin(), 0.0);
}

inline double norm(const Vector& values) {
  return std::sqrt(dot(values, values));
}

/// The central difference of `loss()`, which reads `tensor`, along the unit vector of `direction`.
template <class Loss>
double slope(Vector& tensor, const Vector& direction, double step, const Loss& loss) {
  const Vector original = tensor;
  const auto loss_at = [&, length = norm(direction)](double distance) {
    for (std::size_t i = 0; i < tensor.size(); ++i) {
      tensor[i] = original[i] + distance * direction[i] / length;
    }
    return loss();
  };
  const double difference = loss_at(step) - loss_at(-step);
  tensor = original;
  return difference / (2 * step);
}

/// The fp64 loss of the actions that a roll-in took, as a function of the weights.
class Replay {
 public:
  Replay(Problem problem, std::vector<Tokens> actions)
      : problem_(std::move(problem)), actions_(std::move(actions)) {}

  double loss() const {
    return expected_loss(problem_, actions_, expected_scores(problem_, actions_)).loss +
           problem_.options.ctc_weight * expected_ctc_loss(problem_);
  }

  double slope_along(const std::string& name, const Vector& direction) {
    return slope(problem_.model.weights.at(name), direction, 1e-5, [&] { return loss(); });
  }

  Vector gradient(const std::string& name) {
    Vector slopes(problem_.model.weights.at(name).size());
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      Vector axis(slopes.size());
      axis[i] = 1;
      slopes[i] = slope_along(name, axis);
    }
    return slopes;
  }

 private:
  Problem problem_;
  std::vector<Tokens> actions_;
};

class GradientTest : public BackEndTest {
 protected:
  ModelTolerance tolerance() const { return model_tolerance(precision()); }

  /// Checks the scores and the losses of the problem's roll-in. It also checks the batch's moments,
  /// which stand in the gradients of the running ones, and leaves those out of the result.
  Learned check_forward(Problem problem) {
    problem.options.general_only = variant().general_only;
    const RolledIn rolled = roll_in(device(), problem);
    const std::vector<Rows> scores = expected_scores(problem, rolled.actions);
    EXPECT_TRUE(close(concatenate(rolled.scores), concatenate(scores), tolerance().scores));

    Learned learned = learn(device(), problem);
    EXPECT_EQ(learned.actions, rolled.actions);
    EXPECT_TRUE(close({learned.tally.loss}, {expected_loss(problem, rolled.actions, scores).loss},
                      tolerance().scores));
    EXPECT_TRUE(close({learned.tally.ctc_loss}, {expected_ctc_loss(problem)}, tolerance().scores));
    for (const auto& [name, moments] : expected_encoding(problem).moments) {
      EXPECT_TRUE(close(learned.gradients.at(name), moments, tolerance().scores)) << name;
      learned.gradients.erase(name);
    }
    EXPECT_TRUE(all_zero(learned.later_score_gradients));
    EXPECT_TRUE(all_zero(learned.gap_gradients));
    return learned;
  }

  Learned check_every_element(const Problem& problem) {
    Learned learned = check_forward(problem);
    Replay replay(problem, learned.actions);
    for (const auto& [name, gradient] : learned.gradients) {
      EXPECT_TRUE(close(gradient, replay.gradient(name), tolerance().gradients)) << name;
    }
    return learned;
  }

  /// The slope along a gradient checks its scale. Along a random direction in n dimensions, an
  /// error shows with a deviation of its norm over sqrt(n), and three deviations are allowed.
  void check_two_directions(const Problem& problem) {
    const Learned learned = check_forward(problem);
    Replay replay(problem, learned.actions);
    Random random;
    for (const auto& [name, gradient] : learned.gradients) {
      const double error = tolerance().gradients * norm(gradient);
      EXPECT_NEAR(norm(gradient), replay.slope_along(name, gradient), error) << name;
      const Vector direction = random.reals(std::ssize(gradient), 1);
      EXPECT_NEAR(dot(gradient, direction) / norm(direction), replay.slope_along(name, direction),
                  3 * error / std::sqrt(gradient.size()))
          << name;
    }
  }
};

}  // namespace ocd::test
