// The generator, and the draws that training makes with it.
#include "ops/random.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "tests/models/back_end_test.hpp"
#include "tests/models/checks.hpp"

namespace ocd::test {
namespace {

using testing::ElementsAre;

// The known answers that Philox's authors publish with Random123.
TEST(Philox, GivesThePublishedAnswers) {
  EXPECT_THAT(ops::philox({{0, 0, 0, 0}}, 0, 0).words,
              ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(ops::philox({{~0U, ~0U, ~0U, ~0U}}, ~0U, ~0U).words,
              ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(
      ops::philox({{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}}, 0xa4093822, 0x299f31d0).words,
      ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(Philox, EveryPartOfTheKeyChangesTheDraw) {
  const ops::RandomBits draws[] = {
      ops::Random{}(0),
      ops::Random{}(1),
      ops::Random{}(0, 1),
      ops::Random{.seed = 1}(0),
      ops::Random{.purpose = ops::Purpose::order}(0),
      ops::Random{.layer = 1}(0),
      ops::Random{.update = 1}(0),
      ops::Random{.example = 1}(0),
  };
  std::set<std::uint32_t> words;
  for (const ops::RandomBits& draw : draws) {
    words.insert(draw.words[0]);
  }
  EXPECT_EQ(words.size(), std::size(draws));
}

TEST(Philox, TheExtremeWordsStayInRange) {
  EXPECT_GT(ops::to_uniform(0), 0);
  EXPECT_LT(ops::to_uniform(~0U), 1);
  EXPECT_TRUE(std::isfinite(ops::to_gumbel(0) + ops::to_gumbel(~0U)));
  EXPECT_EQ(ops::to_below(0, 7), 0);
  EXPECT_EQ(ops::to_below(~0U, 7), 6);
}

Problem noisy_problem() {
  Problem problem = tiny_problem(noisy_options(), {{17, 4}, {11, 2}, {6, 3}, {14, 5}});
  problem.learner.beta.start = problem.update.beta = 0.3F;
  return problem;
}

using DrawTest = BackEndTest;

TEST_P(DrawTest, SamplesFollowTheSoftmax) {
  // More tokens than one call of the generator serves. The end token is all but impossible.
  const Vector chances{1e-20, 0.05, 0.3, 0.1, 0.15, 0.38, 0.02};
  Vector scores(chances.size());
  std::ranges::transform(chances, scores.begin(), [](double p) { return std::log(p) + 2; });
  Exercise exercise{{.cap_extra = 62}, static_cast<Token>(chances.size())};
  for (int index = 0; index < 64; ++index) {
    exercise.examples.push_back({index});
  }

  const Learned learned = learn(device(), exercise, Script(exercise.examples.size(), {scores}));
  ASSERT_EQ(learned.tally.steps, 64 * 64);
  for (Token token = 0; token < exercise.vocabulary; ++token) {
    double count = 0;
    for (const Tokens& actions : learned.actions) {
      count += static_cast<double>(std::ranges::count(actions, token));
    }
    expect_binomial(count, learned.tally.steps, chances[token]);
  }
}

TEST_P(DrawTest, DropoutZeroesItsShareAndScalesTheRest) {
  constexpr float kRate = 0.25F;
  Problem problem = tiny_problem({.stack = 1, .encoder = {.layers = 1, .hidden = 21}},
                                 std::vector<ExampleSize>(8, {12, 0}));
  Vector expected = encode(device(), problem);
  problem.options.encoder.dropout = kRate;
  const Vector dropped = encode(device(), problem);

  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i] = dropped[i] == 0 ? 0 : expected[i] / (1 - kRate);
  }
  EXPECT_TRUE(close(dropped, expected, 0x1p-22));
  expect_binomial(static_cast<double>(std::ranges::count(dropped, 0)),
                  static_cast<double>(dropped.size()), kRate);
}

TEST_P(DrawTest, DrawsFollowTheExampleAndNotItsRow) {
  Problem problem = noisy_problem();
  Learned expected = learn(device(), problem);
  std::ranges::reverse(problem.examples);
  std::ranges::reverse(expected.actions);
  expect_same_lesson(learn(device(), problem), expected);
}

TEST_P(DrawTest, AnotherIndexSeedOrUpdateDrawsAnew) {
  const Problem problem = noisy_problem();
  std::vector others(3, problem);
  others[0].update.seed += 1;
  others[1].update.number += 1;
  for (Example& example : others[2].examples) {
    example.index += 1;
  }
  const RolledIn first = roll_in(device(), problem);
  for (const Problem& other : others) {
    const RolledIn second = roll_in(device(), other);
    EXPECT_NE(second.actions, first.actions);
    EXPECT_NE(second.scores[0][0], first.scores[0][0]);
  }
}

OCD_TEST_ON_BOTH_BACK_ENDS(DrawTest);

using CudaDrawTest = DeviceTest;

TEST_F(CudaDrawTest, SamplingMixingDropoutAndAugmentationDrawAsOnTheCpu) {
  Device cpu(DeviceKind::cpu);
  expect_same_lesson(learn(device(), noisy_problem()), learn(cpu, noisy_problem()));
}

}  // namespace
}  // namespace ocd::test
