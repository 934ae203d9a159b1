// What every cell, precision and strategy of the recurrent layer must do.
#include <gtest/gtest.h>

#include <ocd/recurrent.hpp>

#include <cstdint>
#include <utility>
#include <vector>

#include "tests/kernels/recurrent_checks.hpp"
#include "tests/support/device_test.hpp"

namespace ocd::test {
namespace {

class RecurrentTest : public VariantTest<RecurrentOptions> {
 protected:
  Precision precision() const override { return variant().precision; }

  /// A cluster works on the caller's arrays at this width, and a grid on padded copies.
  Index hidden() const { return variant().strategy == RecurrentStrategy::cluster ? 24 : 13; }

  RecurrentShape small_shape() const {
    return {.steps = 5, .batch = 3, .input = 7, .hidden = hidden()};
  }

  LayerProblem problem(const RecurrentShape& shape) const {
    return ragged_problem(variant(), shape);
  }

  LayerProblem problem(const RecurrentShape& shape, Direction direction,
                       const std::vector<std::int32_t>& lengths) const {
    return random_problem({variant().cell, direction, shape, lengths}, storage_type(precision()));
  }

  DeviceLayer on_device(const LayerProblem& problem) { return {device(), variant(), problem}; }

  void check(const LayerProblem& problem) {
    check_layer(device(), variant(), problem, reference_results(problem));
  }
};

TEST_P(RecurrentTest, MatchesTheReferenceInEachDirection) {
  const RecurrentShape shape{.steps = 11, .batch = 5, .input = 7, .hidden = hidden()};
  for (const Direction direction : {Direction::forward, Direction::reverse, Direction::both}) {
    SCOPED_TRACE(testing::Message() << "direction " << static_cast<int>(direction));
    check(problem(shape, direction, {9, 11, 0, 1, 4}));
  }
}

TEST_P(RecurrentTest, TakesBatchesAroundMultiplesOfEight) {
  for (const Index batch : {1, 7, 8, 9, 16, 17}) {
    SCOPED_TRACE(testing::Message() << "batch " << batch);
    check(problem({.steps = 3, .batch = batch, .input = 8, .hidden = hidden()}));
  }
}

TEST_P(RecurrentTest, TakesAnyWidth) {
  for (const auto& [input, units] : {std::pair{1, 3}, {33, 1}, {5, 9}, {16, 16}}) {
    SCOPED_TRACE(testing::Message() << "input " << input << ", hidden " << units);
    check(problem({.steps = 4, .batch = 4, .input = input, .hidden = units}));
  }
}

TEST_P(RecurrentTest, TakesOneStep) {
  check(problem({.steps = 1, .batch = 3, .input = 7, .hidden = hidden()}));
}

TEST_P(RecurrentTest, PassesTheStateThroughWhenThereAreNoSteps) {
  check(problem({.steps = 0, .batch = 3, .input = 7, .hidden = hidden()}));
}

TEST_P(RecurrentTest, PassesTheStateThroughWhenEveryLengthIsZero) {
  check(problem(small_shape(), Direction::both, {0, 0, 0}));
}

TEST_P(RecurrentTest, GivesAnEmptyBatchZeroWeightGradients) {
  check(problem({.steps = 4, .batch = 0, .input = 7, .hidden = hidden()}));
}

TEST_P(RecurrentTest, TakesEveryStepWithoutLengths) {
  check(problem(small_shape(), Direction::both, {}));
}

TEST_P(RecurrentTest, ClampsLengths) {
  check(problem(small_shape(), Direction::both, {-3, 1000, 2}));
}

TEST_P(RecurrentTest, ReadsAbsentStatesAsZeros) {
  LayerProblem no_hidden = problem(small_shape());
  no_hidden.inputs.initial_hidden.clear();
  no_hidden.output_gradients.final_hidden.clear();
  check(no_hidden);

  LayerProblem no_cell = problem(small_shape());
  no_cell.inputs.initial_cell.clear();
  no_cell.output_gradients.final_cell.clear();
  check(no_cell);

  LayerProblem neither = no_cell;
  neither.inputs.initial_hidden.clear();
  neither.output_gradients.final_hidden.clear();
  check(neither);
}

TEST_P(RecurrentTest, LeavesOutOptionalOutputs) {
  DeviceLayer layer = on_device(problem(small_shape()));
  LayerResults expected = layer.run();

  layer.arguments().outputs.final.hidden = {};
  layer.arguments().to.initial.hidden = {};
  expected.outputs.final_hidden.clear();
  expected.gradients.initial_hidden.clear();
  expect_identical(layer.run(), expected);

  layer.arguments().outputs.final.cell = {};
  layer.arguments().to.initial.cell = {};
  layer.arguments().to.sequences = {};
  expected.outputs.final_cell.clear();
  expected.gradients.initial_cell.clear();
  expected.gradients.sequences.clear();
  expect_identical(layer.run(), expected);
}

TEST_P(RecurrentTest, InfersWithoutATape) {
  const LayerProblem given = problem({.steps = 9, .batch = 4, .input = 7, .hidden = hidden()});
  DeviceLayer layer = on_device(given);
  layer.arguments().outputs.tape = {};
  layer.forward();
  expect_close(layer.results().outputs, reference::layer_forward(given.layer, given.inputs),
               tolerance_of(precision()).outputs);
}

TEST_P(RecurrentTest, GivesASequenceTheSameResultsHoweverItIsPadded) {
  const RecurrentShape shape{.steps = 2, .batch = 1, .input = 7, .hidden = hidden()};
  const LayerProblem alone = problem(shape, Direction::both, {2});
  const auto pad = [](std::vector<double>& frames, double value) {
    frames.resize(frames.size() / 2 * 5, value);
  };
  LayerResults expected = on_device(alone).run();
  pad(expected.outputs.sequences, 0);
  pad(expected.gradients.sequences, 0);

  for (const double padding : {0.0, kNan, kInfinity}) {
    SCOPED_TRACE(testing::Message() << "padding " << padding);
    LayerProblem padded = alone;
    padded.layer.shape.steps = 5;
    pad(padded.inputs.sequences, padding);
    pad(padded.output_gradients.sequences, padding);
    check_layer(device(), variant(), padded, expected);
  }
}

TEST_P(RecurrentTest, SurvivesSaturatedGates) {
  LayerProblem saturated = problem(small_shape());
  std::vector<double>& bias = saturated.inputs.input_bias;
  for (std::size_t row = 0; row < bias.size(); row += 5) {
    bias[row] = row % 2 == 0 ? 200 : -200;
  }
  check(saturated);
}

TEST_P(RecurrentTest, RepeatsBitForBit) {
  DeviceLayer layer = on_device(problem({.steps = 5, .batch = 9, .input = 7, .hidden = hidden()}));
  const LayerResults first = layer.run();
  expect_identical(layer.run(), first);
}

TEST_P(RecurrentTest, LeavesTheTapeFitForAnotherBackwardPass) {
  DeviceLayer layer = on_device(problem(small_shape()));
  const LayerResults first = layer.run();
  layer.backward();
  expect_identical(layer.results(), first);
}

TEST_P(RecurrentTest, GivesTheSameResultsInAGraph) {
  DeviceLayer layer = on_device(problem(small_shape()));
  const LayerResults launched = layer.run();
  Graph graph;
  for (int replay = 0; replay < 2; ++replay) {
    layer.poison();
    device().replay(graph, [&] {
      layer.forward();
      layer.backward();
    });
    expect_identical(layer.results(), launched);
  }
}

TEST_P(RecurrentTest, PlansEnoughMemoryForSmallerShapes) {
  const auto plan = [&](Index steps, Index batch) {
    return device().plan_recurrent(variant(), {steps, batch, 7, hidden()});
  };
  for (const Index steps : {1, 2, 9, 200}) {
    for (Index batch = 1; batch <= 300; ++batch) {
      for (const RecurrentPlan& smaller : {plan(steps - 1, batch), plan(steps, batch - 1)}) {
        ASSERT_LE(smaller.tape_bytes, plan(steps, batch).tape_bytes);
        ASSERT_LE(smaller.workspace_bytes, plan(steps, batch).workspace_bytes);
      }
    }
  }
}

Variant<RecurrentOptions> make_variant(const char* name, Cell cell, Precision precision,
                                       RecurrentStrategy strategy = RecurrentStrategy::general) {
  return {name, {.cell = cell, .precision = precision, .strategy = strategy}};
}

INSTANTIATE_TEST_SUITE_P(Cpu, RecurrentTest,
                         testing::Values(make_variant("Lstm", Cell::lstm, Precision::fp32),
                                         make_variant("Gru", Cell::gru, Precision::fp32)),
                         testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(
    Cuda, RecurrentTest,
    testing::Values(
        make_variant("LstmFp32", Cell::lstm, Precision::fp32),
        make_variant("LstmTf32", Cell::lstm, Precision::tf32),
        make_variant("LstmBf16", Cell::lstm, Precision::bf16),
        make_variant("LstmCluster", Cell::lstm, Precision::bf16, RecurrentStrategy::cluster),
        make_variant("LstmGrid", Cell::lstm, Precision::bf16, RecurrentStrategy::grid),
        make_variant("GruFp32", Cell::gru, Precision::fp32),
        make_variant("GruTf32", Cell::gru, Precision::tf32),
        make_variant("GruBf16", Cell::gru, Precision::bf16),
        make_variant("GruCluster", Cell::gru, Precision::bf16, RecurrentStrategy::cluster),
        make_variant("GruGrid", Cell::gru, Precision::bf16, RecurrentStrategy::grid)),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace ocd::test
