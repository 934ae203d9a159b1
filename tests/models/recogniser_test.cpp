// The whole model, from frames to gradient, against the fp64 reference.
#include <gtest/gtest.h>

#include <cfloat>

#include "host/training/recipe.hpp"
#include "tests/models/gradient_checks.hpp"

namespace ocd::test {
namespace {

Problem digits_problem(const std::vector<ExampleSize>& sizes) {
  constexpr Token kDigitTokens = 17;
  Recipe recipe = load_recipe("digits", {"encoder.dropout=0"});
  recipe.model.augmentation = {};
  return random_problem(recipe.model, recipe.features.mel_bins, kDigitTokens, sizes);
}

using RecogniserTest = GradientTest;

TEST_P(RecogniserTest, LstmWithAnOddFilterLearnsByOcd) {
  check_every_element(tiny_problem());
}

TEST_P(RecogniserTest, GruWithAnEvenFilterLearnsBySmoothedMle) {
  RecogniserOptions options = kTinyOptions;
  options.encoder.cell = Cell::gru;
  options.decoder.location_taps = 4;
  Problem problem = tiny_problem(options);
  problem.learner = kMle;
  problem.learner.smoothing = 0.1F;
  check_every_element(problem);
}

TEST_P(RecogniserTest, AdditiveAttentionLearnsFromAMixedRollIn) {
  RecogniserOptions options = kTinyOptions;
  options.decoder.attention = Attention::additive;
  Problem problem = tiny_problem(options);
  problem.learner.beta.start = problem.update.beta = 0.5F;
  check_every_element(problem);
}

TEST_P(RecogniserTest, GruWithWidthsInSixteens) {
  check_two_directions(random_problem(
      {.encoder = {.cell = Cell::gru, .layers = 1, .hidden = 16},
       .decoder = {.embedding = 16, .hidden = 32, .attention_width = 16, .location_taps = 6}},
      4, 16, {{37, 2}, {14, 1}}));
}

TEST_P(RecogniserTest, DigitsWidthsWithABatchOfThree) {
  check_two_directions(digits_problem({{9, 1}, {14, 2}, {3, 1}}));
}

TEST_P(RecogniserTest, DigitsWidthsWithABatchOfNine) {
  check_two_directions(
      digits_problem({{5, 1}, {2, 0}, {9, 1}, {4, 0}, {1, 0}, {6, 1}, {3, 0}, {4, 0}, {7, 1}}));
}

OCD_TEST_ON_BOTH_BACK_ENDS(RecogniserTest);
OCD_TEST_IN_BF16(RecogniserTest);
OCD_INSTANTIATE(CudaOther, RecogniserTest, Variant{"Tf32", Arithmetic{Precision::tf32}},
                Variant{"Fp32General", Arithmetic{Precision::fp32, true}},
                Variant{"Tf32General", Arithmetic{Precision::tf32, true}},
                Variant{"Bf16General", Arithmetic{Precision::bf16, true}});

/// Shapes at the edges, and what must not depend on the rest of the batch.
using BatchTest = GradientTest;

TEST_P(BatchTest, OneUtteranceOfOneFrameWithAnEmptyReference) {
  check_every_element(tiny_problem(kTinyOptions, {{1, 0}}));
}

TEST_P(BatchTest, AudioWithNoFramesGivesAZeroContext) {
  check_every_element(tiny_problem(kTinyOptions, {{0, 2}, {5, 1}}));
}

TEST_P(BatchTest, NoAudioAtAll) {
  check_every_element(tiny_problem(kTinyOptions, {{0, 1}, {0, 2}}));
}

TEST_P(BatchTest, MoreEncoderStepsThanABlockHasThreads) {
  check_two_directions(tiny_problem(kTinyOptions, {{2100, 2}, {70, 1}}));
}

TEST_P(BatchTest, WiderThanABlockWithManyTokens) {
  check_two_directions(random_problem(
      {.encoder = {.layers = 1, .hidden = 17},
       .decoder = {.embedding = 33, .hidden = 259, .attention_width = 67, .location_taps = 35}},
      3, 301, {{9, 1}, {6, 0}}));
}

TEST_P(BatchTest, AnUtteranceIgnoresALongerBatchMate) {
  RecogniserOptions options = kTinyOptions;
  options.stack = 4;
  const Problem pair = tiny_problem(options, {{5, 2}, {13, 3}});
  Problem shorter = pair;
  shorter.examples = {pair.examples[0]};
  Problem longer = pair;
  longer.examples = {pair.examples[1]};
  ASSERT_EQ(expected_encoding(pair).values[0].size(), 2);

  Learned sum = check_forward(shorter);
  const Learned mate = learn(device(), longer);
  sum.actions.push_back(mate.actions[0]);
  sum.tally.loss += mate.tally.loss;
  for (auto& [name, gradient] : sum.gradients) {
    std::ranges::transform(gradient, mate.gradients.at(name), gradient.begin(), std::plus{});
  }
  expect_same_lesson(check_forward(pair), sum);
}

OCD_TEST_ON_BOTH_BACK_ENDS(BatchTest);

using NoisyRecogniserTest = DeviceTest;

TEST_F(NoisyRecogniserTest, GradientMatchesTheDifferencesOfItsOwnLossUnderTheSameDraws) {
  // The step balances the difference's truncation, near its square, against the loss's rounding.
  constexpr double kStep = 0x1p-7;
  constexpr double kTruncation = 64 * kStep * kStep;
  Problem problem = tiny_problem(noisy_options());
  problem.learner = kMle;
  const Learned learned = learn(device(), problem);
  const double rounding = 2 * FLT_EPSILON * learned.tally.loss / kStep;
  ASSERT_GT(std::abs(learned.tally.loss - Replay(problem, learned.actions).loss()), 0.01);

  const auto loss = [&] { return learn(device(), problem).tally.loss; };
  Random random;
  for (const auto& [name, gradient] : learned.gradients) {
    for (const Vector& direction : {gradient, random.reals(std::ssize(gradient), 1)}) {
      EXPECT_NEAR(dot(gradient, direction) / norm(direction),
                  slope(problem.model.weights.at(name), direction, kStep, loss),
                  rounding + kTruncation * norm(gradient))
          << name;
    }
  }
}

}  // namespace
}  // namespace ocd::test
