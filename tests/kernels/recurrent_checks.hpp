// How the recurrent tests compare results.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "tests/reference/recurrent.hpp"
#include "tests/support/assertions.hpp"
#include "tests/support/device_layer.hpp"
#include "tests/support/layer_problem.hpp"

namespace ocd::test {

/// Relative errors. The default demands equality.
struct Tolerance {
  double outputs = 0;
  double gradients = 0;
};

/// A few unit roundoffs, which are 2^-11 in TF32 and 2^-8 in bf16. In fp32 long sums and the
/// hardware's exponential cost more than rounding does.
inline Tolerance tolerance_of(Precision precision) {
  if (precision == Precision::bf16) {
    return {.outputs = 1e-2, .gradients = 2e-2};
  }
  const double both = precision == Precision::tf32 ? 2e-3 : 1e-5;
  return {.outputs = both, .gradients = both};
}

inline LayerResults reference_results(const LayerProblem& problem) {
  return {reference::layer_forward(problem.layer, problem.inputs),
          reference::layer_backward(problem.layer, problem.inputs, problem.output_gradients)};
}

inline void expect_close(const reference::LayerOutputs& actual,
                         const reference::LayerOutputs& expected, double tolerance) {
  EXPECT_TRUE(close(actual.sequences, expected.sequences, tolerance));
  EXPECT_TRUE(close(actual.final_hidden, expected.final_hidden, tolerance));
  EXPECT_TRUE(close(actual.final_cell, expected.final_cell, tolerance));
}

inline void expect_close(const reference::LayerInputs& actual,
                         const reference::LayerInputs& expected, double tolerance) {
  EXPECT_TRUE(close(actual.sequences, expected.sequences, tolerance));
  EXPECT_TRUE(close(actual.input_weights, expected.input_weights, tolerance));
  EXPECT_TRUE(close(actual.recurrent_weights, expected.recurrent_weights, tolerance));
  EXPECT_TRUE(close(actual.input_bias, expected.input_bias, tolerance));
  EXPECT_TRUE(close(actual.recurrent_bias, expected.recurrent_bias, tolerance));
  EXPECT_TRUE(close(actual.initial_hidden, expected.initial_hidden, tolerance));
  EXPECT_TRUE(close(actual.initial_cell, expected.initial_cell, tolerance));
}

inline void expect_close(const LayerResults& actual, const LayerResults& expected,
                         const Tolerance& tolerance) {
  expect_close(actual.outputs, expected.outputs, tolerance.outputs);
  expect_close(actual.gradients, expected.gradients, tolerance.gradients);
}

inline void expect_identical(const LayerResults& actual, const LayerResults& expected) {
  expect_close(actual, expected, Tolerance{});
}

inline testing::AssertionResult padding_is_zero(const reference::Layer& layer,
                                                const std::vector<double>& frames) {
  std::vector<double> cleared = frames;
  fill_padding(layer, cleared, 0);
  return identical(frames, cleared);
}

/// Runs both passes, and compares all that they write with `expected`.
inline void check_layer(Device& device, const RecurrentOptions& options,
                        const LayerProblem& problem, const LayerResults& expected) {
  const LayerResults actual = DeviceLayer(device, options, problem).run();
  expect_close(actual, expected, tolerance_of(options.precision));
  EXPECT_TRUE(padding_is_zero(problem.layer, actual.outputs.sequences));
  EXPECT_TRUE(padding_is_zero(problem.layer, actual.gradients.sequences));
}

/// Both directions, over sequences of mixed lengths.
inline LayerProblem ragged_problem(const RecurrentOptions& options, const RecurrentShape& shape) {
  return random_problem({options.cell, Direction::both, shape, ragged_lengths(shape)},
                        storage_type(options.precision));
}

}  // namespace ocd::test
