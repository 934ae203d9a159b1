// Roll-ins, targets and losses, mostly on scripted scores whose answers can be worked out by hand.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/models/back_end_test.hpp"
#include "tests/models/scripts.hpp"

namespace ocd::test {
namespace {

using testing::AnyOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;

using LearnerTest = BackEndTest;

TEST_P(LearnerTest, AnEndTokenAtTheCapEndsARollInAndAnyOtherIsCutOff) {
  const Exercise exercise = exercise_of({.cap_ratio = 1, .cap_extra = 0}, {{kA, kB}, {kA, kB}});
  const Script script{says({kA, kB, kEnd}), says({kA})};
  const Learned learned = learn(device(), exercise, script);
  EXPECT_THAT(learned.actions, ElementsAre(Tokens{kA, kB, kEnd}, Tokens{kA, kA, kA}));
  EXPECT_EQ(learned.tally.capped, 1);
  expect_loss_of_actions(learned, exercise, script);
}

TEST_P(LearnerTest, EachExampleHasItsOwnCap) {
  const Exercise exercise = exercise_of({.cap_ratio = 1.5F, .cap_extra = 2}, {{}, {kA, kB, kA}});
  const Learned learned = learn(device(), exercise, {says({kX}), says({kX})});
  EXPECT_THAT(learned.actions, ElementsAre(Tokens(3, kX), Tokens(8, kX)));
  EXPECT_EQ(learned.tally.sequences, 2);
  EXPECT_EQ(learned.tally.capped, 2);
  EXPECT_EQ(learned.tally.steps, 11);
  EXPECT_EQ(learned.tally.reference_steps, 5);
}

TEST_P(LearnerTest, StepsAfterASampledEndTokenHaveNoLossOrGradient) {
  const Exercise exercise = exercise_of(kOcd, {{kA, kB}, {kA, kB}});
  Script script{says({kEnd}), says({kA, kB, kEnd})};
  script[0].emplace_back(kVocabulary, kNan);
  const Learned learned = learn(device(), exercise, script);
  EXPECT_THAT(learned.actions, ElementsAre(Tokens{kEnd}, Tokens{kA, kB, kEnd}));
  EXPECT_NEAR(learned.tally.loss, 30, kRounding);
  EXPECT_TRUE(identical(learned.later_score_gradients, Vector(2 * Index{kVocabulary})));
}

TEST_P(LearnerTest, TheFirstTargetIsTheFirstReferenceTokenAlone) {
  const Learned learned = learn(device(), exercise_of(kOcd, {{kA, kB}}), {says({kEnd})});
  EXPECT_TRUE(within(concatenate(learned.score_gradients), {1, -1, 0, 0}, kRounding));
  EXPECT_EQ(learned.tally.targets, 1);
}

TEST_P(LearnerTest, ATokenThatTwoColumnsGiveCountsOnce) {
  const Learned learned =
      learn(device(), exercise_of(kOcd, {{kA, kA, kB}}), {says({kX, kX, kEnd})});
  EXPECT_TRUE(within(learned.score_gradients[0].at(2), {1, -0.5, -0.5, 0}, kRounding));
  EXPECT_EQ(learned.tally.targets, 1 + 1 + 2);
}

TEST_P(LearnerTest, AnEmptyReferenceWantsTheEndTokenAtEveryStep) {
  const Learned learned = learn(device(), exercise_of({}, {{}}), {says({kA, kB, kEnd})});
  EXPECT_TRUE(within(concatenate(learned.score_gradients), {-1, 1, 0, 0, -1, 0, 1, 0, 0, 0, 0, 0},
                     kRounding));
}

TEST_P(LearnerTest, TheNormaliserCountsStepsAndNotSequences) {
  // The end token has probability e^-4.
  const Vector doubtful{0, std::log(std::exp(4) - 1), -30, -30};
  const Learned learned =
      learn(device(), exercise_of(kMle, {{}, {kA, kB}}), {{doubtful}, says({kA, kB, kEnd})});
  EXPECT_EQ(learned.normaliser, 4);
  EXPECT_NEAR(learned.tally.loss / learned.tally.steps, 1, kRounding);
}

TEST_P(LearnerTest, TheOracleSeesTheTokensThatAMixedRollInFed) {
  const auto [exercise, script] = random_exercise({.beta = {0.5F}});
  expect_loss_of_actions(learn(device(), exercise, script), exercise, script);
}

TEST_P(LearnerTest, TheExpertTakesItsShareOfTheStepsAndOnlyOptimalActions) {
  constexpr double kBeta = 0.25;
  const Tokens reference{kA, kB, kB, kA, kB, kA};
  const Exercise exercise = exercise_of({.beta = {kBeta}}, std::vector(48, reference));
  const Learned learned = learn(device(), exercise, Script(48, says({kX})));
  double expert_steps = 0;
  double later_choices = 0;
  for (const Tokens& actions : learned.actions) {
    const auto optimal = reference::completions(reference, actions, kEnd);
    for (std::size_t step = 0; step < actions.size(); ++step) {
      if (actions[step] != kX) {
        EXPECT_THAT(optimal[step].tokens, Contains(actions[step]));
        expert_steps += 1;
        later_choices += actions[step] != optimal[step].tokens.front() ? 1 : 0;
      }
    }
  }
  const double steps = learned.tally.steps;
  EXPECT_NEAR(expert_steps, kBeta * steps, 4 * std::sqrt(steps * kBeta * (1 - kBeta)));
  EXPECT_GT(later_choices, 0);
}

TEST_P(LearnerTest, GoldTargetsIgnoreASampledPrefix) {
  const auto [exercise, script] = random_exercise({.target = Target::gold});
  expect_loss_of_actions(learn(device(), exercise, script), exercise, script);
}

TEST_P(LearnerTest, ScoresThatAreNotFiniteStillGiveRealTokensAndShowInTheLoss) {
  const Script script{{Vector(kVocabulary, kNan)}, {Vector(kVocabulary, -kInfinity)}};
  const Learned learned = learn(device(), exercise_of(kOcd, {{kA}, {kB}}), script);
  EXPECT_THAT(learned.actions, Each(Each(AnyOf(kEnd, kA, kB, kX))));
  EXPECT_FALSE(std::isfinite(learned.tally.loss));
}

TEST_P(LearnerTest, OcdThatAlwaysFollowsTheExpertIsMle) {
  Problem problem = tiny_problem(noisy_options());
  problem.learner.beta.start = problem.update.beta = 1;
  const Learned expert = learn(device(), problem);
  problem.learner = kMle;
  expect_same_lesson(expert, learn(device(), problem));
}

TEST_P(LearnerTest, AGreedyRollInIsGreedyDecoding) {
  Problem problem = random_problem(kTinyOptions, 3, 23, {{7, 3}, {11, 5}, {2, 4}, {9, 6}});
  problem.learner.roll_in = RollIn::greedy;
  const std::vector<Tokens> actions = learn(device(), problem).actions;
  EXPECT_EQ(roll_in(device(), problem, /*trains=*/false).actions, actions);

  std::vector<Tokens> highest;
  for (const Rows& steps : expected_scores(problem, actions)) {
    Tokens& tokens = highest.emplace_back();
    for (const Vector& scores : steps) {
      tokens.push_back(static_cast<Token>(std::ranges::max_element(scores) - scores.begin()));
    }
  }
  EXPECT_EQ(actions, highest);
}

OCD_TEST_ON_BOTH_BACK_ENDS(LearnerTest);

TEST(Learner, BetaDecaysFromTheFirstUpdate) {
  const Learner learner{.beta = {.start = 0.8F, .factor = 0.5}};
  EXPECT_FLOAT_EQ(learner.beta_at(1), 0.8F);
  EXPECT_FLOAT_EQ(learner.beta_at(3), 0.2F);
  const Learner sudden{.beta = {.start = 1, .floor = 0.25F, .factor = 0}};
  EXPECT_EQ(sudden.beta_at(1), 1);
  EXPECT_EQ(sudden.beta_at(2), 0.25F);
}

TEST(Learner, BetaFollowsTheFormulasOfScheduledSampling) {
  const Learner exponential{.beta = {1, 0, Decay::exponential, 0.9}};
  const Learner linear{.beta = {0.9F, 0.3F, Decay::linear}, .beta_steps = 30};
  const Learner sigmoid{.beta = {1, 0, Decay::sigmoid}, .beta_k = 8};
  for (const int i : {0, 1, 17, 30, 31, 1'000'000}) {
    EXPECT_NEAR(exponential.beta_at(i + 1), std::pow(0.9, i), 1e-7) << i;
    EXPECT_NEAR(linear.beta_at(i + 1), std::max(0.3, 0.9 - 0.02 * i), 1e-7) << i;
    EXPECT_NEAR(sigmoid.beta_at(i + 1), 8 / (8 + std::exp(i / 8.0)), 1e-7) << i;
  }
}

}  // namespace
}  // namespace ocd::test
