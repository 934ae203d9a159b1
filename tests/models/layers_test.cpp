// The optional layers, each inside a whole tiny model, against the fp64 reference.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/models/gradient_checks.hpp"
#include "tests/reference/sequences.hpp"

namespace ocd::test {
namespace {

/// One layer on single frames. Batch norm's last group is partly filled by three or five examples.
constexpr RecogniserOptions kPlain{.stack = 1,
                                   .encoder = {.layers = 1, .hidden = 3, .norm_group = 2},
                                   .decoder = kTinyOptions.decoder};

Problem layered_problem(const RecogniserOptions& options, Index bins,
                        const std::vector<ExampleSize>& sizes) {
  Problem problem = random_problem(options, bins, 5, sizes);
  problem.learner = kMle;
  return problem;
}

RecogniserOptions every_layer() {
  RecogniserOptions options = kPlain;
  options.deltas = 2;
  options.front_end = {.convolutions = 2, .channels = 3, .conv_lstm = 2};
  options.encoder.layers = 2;
  options.encoder.projection = 5;
  options.ctc_weight = 0.5F;
  return options;
}

/// Rounding to bf16 can carry a unit across the ReLU's kink, which no tolerance covers. This makes
/// the norm of `layer` keep its first channel shut and the others open.
void keep_off_the_kink(Problem& problem, const std::string& layer) {
  Vector& gain_and_bias = problem.model.weights.at(layer + ".norm");
  const std::size_t channels = gain_and_bias.size() / 2;
  for (std::size_t c = 0; c < channels; ++c) {
    gain_and_bias[c] -= 0.5;
    gain_and_bias[channels + c] += c == 0 ? -2 : 2;
  }
}

class LayerTest : public GradientTest {
 protected:
  void check_rectified(Problem problem, const std::string& layer) {
    if (precision() == Precision::bf16) {
      keep_off_the_kink(problem, layer);
    }
    check_every_element(problem);
  }
};

TEST_P(LayerTest, StackedDeltasOfFramesWithTheirOwnStatistics) {
  RecogniserOptions options = kPlain;
  options.stack = 2;
  options.deltas = 2;
  Problem problem = layered_problem(options, 3, {{11, 1}, {1, 0}, {0, 1}, {4, 1}});
  problem.examples[0].statistics = {1, -1, 0.5, 2, 0.25, 1};
  problem.examples[3].statistics = {0, 2, -1, 0.5, 1, 1.5};
  check_every_element(problem);
}

TEST_P(LayerTest, AStridedConvolution) {
  RecogniserOptions options = kPlain;
  options.deltas = 1;
  options.front_end = {.convolutions = 1, .channels = 3};
  check_rectified(layered_problem(options, 5, {{7, 1}, {0, 1}, {1, 0}, {4, 1}, {6, 0}}),
                  "convolution.0");
}

TEST_P(LayerTest, AConvolutionalLstm) {
  RecogniserOptions options = kPlain;
  options.front_end = {.channels = 3, .conv_lstm = 2};
  check_rectified(layered_problem(options, 5, {{1, 1}, {4, 1}, {0, 0}}), "conv_lstm.output");
}

TEST_P(LayerTest, AProjectionWiderThanTheLayers) {
  RecogniserOptions options = kPlain;
  options.encoder = {.layers = 2, .hidden = 3, .projection = 7, .norm_group = 2};
  check_rectified(layered_problem(options, 3, {{1, 1}, {11, 1}, {6, 0}}), "encoder.0.projection");
}

TEST_P(LayerTest, CtcSumsOverAllAlignments) {
  RecogniserOptions options = kPlain;
  options.ctc_weight = 0.7F;
  Problem problem = layered_problem(options, 3, {{7, 3}, {0, 0}, {1, 1}, {3, 0}, {0, 1}, {2, 3}});
  problem.examples[0].reference = {2, 2, 1};
  EXPECT_EQ(check_every_element(problem).tally.ctc_impossible, 2);
}

OCD_TEST_ON_BOTH_BACK_ENDS(LayerTest);
OCD_TEST_IN_BF16(LayerTest);

class CudaTiledConvLstmTest : public DeviceTest {
 protected:
  Precision precision() const override { return Precision::bf16; }
};

TEST_F(CudaTiledConvLstmTest, AgreesWithTheReferenceAndTheGeneralLoopsAtTheEdgesOfItsTiles) {
  const ModelTolerance tolerance = model_tolerance(precision());
  for (const auto& [hidden, bands] : {std::pair(16, 1), {32, 17}, {16, 32}}) {
    SCOPED_TRACE(bands);
    RecogniserOptions options = kPlain;
    options.front_end = {.channels = 2, .conv_lstm = hidden};
    Problem problem = layered_problem(options, bands, {{1, 1}, {5, 1}, {0, 0}});
    keep_off_the_kink(problem, "conv_lstm.output");
    const RolledIn rolled = roll_in(device(), problem);
    EXPECT_TRUE(close(concatenate(rolled.scores),
                      concatenate(expected_scores(problem, rolled.actions)), tolerance.scores));
    const Tensors tiled = learn(device(), problem).gradients;
    Device cpu(DeviceKind::cpu);
    expect_close(tiled, learn(cpu, problem).gradients, tolerance.gradients);
    // The general loops do not round the weights, so equal bits would mean that they ran both
    // times.
    problem.options.general_only = true;
    EXPECT_NE(tiled.at("conv_lstm.weight_hh"),
              learn(device(), problem).gradients.at("conv_lstm.weight_hh"));
  }
}

using LayerStackTest = GradientTest;

TEST_P(LayerStackTest, EveryLayerAtOnce) {
  check_two_directions(layered_problem(every_layer(), 11, {{14, 2}, {1, 1}, {19, 1}}));
}

TEST_P(LayerStackTest, MoreChannelsThanAWarpAndMoreBandsThanWarps) {
  RecogniserOptions options = kPlain;
  options.front_end = {.convolutions = 1, .channels = 33, .conv_lstm = 1};
  check_two_directions(layered_problem(options, 34, {{3, 1}}));
  options.front_end = {.channels = 2, .conv_lstm = 33};
  check_two_directions(layered_problem(options, 2, {{3, 1}}));
}

TEST_P(LayerStackTest, DecodingUsesTheRunningStatisticsAndIgnoresBatchMates) {
  const Problem problem = layered_problem(every_layer(), 11, {{5, 0}, {13, 0}, {0, 0}});
  ASSERT_THAT(expected_encoding(problem).values,
              testing::ElementsAre(testing::SizeIs(2), testing::SizeIs(4), testing::IsEmpty()));
  const auto expect_alone = [&](const Hypothesis& found, const Example& example) {
    Problem alone = problem;
    alone.examples = {example};
    const Rows scores = expected_scores(alone, {found.actions}, /*trains=*/false)[0];
    const double expected = reference::log_probability(scores, found.actions);
    EXPECT_TRUE(close({found.log_probability}, {expected}, tolerance().scores));
  };
  const Lists together = search(device(), problem, {}, {2, 2, 2});
  for (std::size_t row = 0; row < together.size(); ++row) {
    expect_alone(together[row].at(0), problem.examples[row]);
  }
  Problem first = problem;
  first.examples.resize(1);
  expect_alone(search(device(), first, {}, {2})[0].at(0), problem.examples[0]);
}

TEST_P(LayerStackTest, CtcWithMoreStatesAndTokensThanAWarp) {
  RecogniserOptions options = kPlain;
  options.ctc_weight = 1;
  Problem problem = random_problem(options, 3, 37, {{18, 17}});
  problem.learner = kMle;
  std::iota(problem.examples[0].reference.begin(), problem.examples[0].reference.end(), 20);
  check_two_directions(problem);
}

TEST_P(LayerStackTest, AnImpossibleCtcTargetIsCountedAndHasNoGradient) {
  RecogniserOptions options = kPlain;
  options.ctc_weight = 1;
  const auto learn_two_as = [&](Index frames) {
    Problem problem = random_problem(options, 3, 2, {{frames, 2}});
    problem.learner = kMle;
    std::ranges::fill(problem.model.weights.at("ctc.output"), 0);
    return learn(device(), problem);
  };
  const Learned impossible = learn_two_as(2);
  EXPECT_EQ(impossible.tally.ctc_impossible, 1);
  EXPECT_EQ(impossible.tally.ctc_loss, 0);
  EXPECT_TRUE(all_zero(impossible.gradients.at("ctc.output")));

  const Learned possible = learn_two_as(3);
  EXPECT_EQ(possible.tally.ctc_impossible, 0);
  EXPECT_TRUE(close({possible.tally.ctc_loss}, {std::log(8)}, tolerance().scores));
}

OCD_TEST_ON_BOTH_BACK_ENDS(LayerStackTest);

}  // namespace
}  // namespace ocd::test
