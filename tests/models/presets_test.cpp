// Scheduled sampling, DAgger, OCT and policy gradient. learner_test.cpp has what all learners
// share.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "host/common/error.hpp"
#include "host/learners/trajectory_store.hpp"
#include "tests/models/gradient_checks.hpp"
#include "tests/models/scripts.hpp"

namespace ocd::test {
namespace {

/// With short caps, and a beta that stays.
Learner preset(std::string_view name, float beta = 0) {
  const LearnerPreset& named = preset_named(name);
  return {.roll_in = named.roll_in,
          .expert = named.expert,
          .target = named.target,
          .beta = {beta},
          .cap_ratio = 1,
          .cap_extra = 1};
}

using PresetTest = GradientTest;

TEST_P(PresetTest, ScheduledSamplingRunsForTheGoldLengthAndLearnsTheGoldTokens) {
  for (const RollIn own : {RollIn::sample, RollIn::greedy}) {
    auto [exercise, script] = random_exercise(preset("scheduled-sampling", 0.3F));
    exercise.learner.roll_in = own;
    const Learned learned = learn(device(), exercise, script);
    for (std::size_t row = 0; const Tokens& actions : learned.actions) {
      EXPECT_EQ(actions.size(), exercise.examples[row++].reference.size() + 1);
    }
    EXPECT_EQ(learned.tally.capped, 0);
    expect_loss_of_actions(learned, exercise, script);
  }
}

TEST_P(PresetTest, ScheduledSamplingFlipsACoinForEachToken) {
  constexpr float kBeta = 0.25F;
  const Tokens gold{kA, kB, kB, kA, kB, kA, kA, kB};
  const Learned learned =
      learn(device(), exercise_of(preset("scheduled-sampling", kBeta), std::vector(48, gold)),
            Script(48, says({kX})));
  double fed_gold = 0;
  double both_gold = 0;
  for (const Tokens& actions : learned.actions) {
    for (std::size_t step = 0; step < gold.size(); ++step) {
      EXPECT_THAT(actions.at(step), testing::AnyOf(gold[step], kX));
      fed_gold += actions[step] != kX ? 1 : 0;
      both_gold += step % 2 == 1 && actions[step] != kX && actions[step - 1] != kX ? 1 : 0;
    }
  }
  expect_binomial(fed_gold, 48 * 8, kBeta);
  expect_binomial(both_gold, 48 * 4, kBeta * kBeta);
}

TEST_P(PresetTest, ABetaOfOneIsTeacherForcing) {
  Problem problem = tiny_problem(noisy_options());
  problem.learner = kMle;
  const Learned forced = learn(device(), problem);
  problem.update.beta = 1;
  for (const char* name : {"scheduled-sampling", "dagger"}) {
    SCOPED_TRACE(name);
    problem.learner = preset(name, 1);
    expect_same_lesson(learn(device(), problem), forced);
  }
}

TEST_P(PresetTest, DaggerLearnsTheLikeliestOptimalActionOfThePrefixThatItFed) {
  const auto [exercise, script] = random_exercise(preset("dagger", 0.4F));
  expect_loss_of_actions(learn(device(), exercise, script), exercise, script);
}

TEST_P(PresetTest, DaggersExpertTakesTheLikeliestOptimalAction) {
  // The model says X, and ranks the other tokens by their numbers.
  const Tokens gold{kA, kB, kA, kB, kB, kA};
  const Learned learned =
      learn(device(), exercise_of(preset("dagger", 0.5F), std::vector(16, gold)),
            Script(16, {{0, 1, 2, 30}}));
  int not_the_first = 0;
  for (const Tokens& actions : learned.actions) {
    const auto optimal = reference::completions(gold, actions, kEnd);
    for (std::size_t step = 0; step < actions.size(); ++step) {
      EXPECT_THAT(actions[step], testing::AnyOf(kX, std::ranges::max(optimal[step].tokens)));
      not_the_first += actions[step] != kX && actions[step] != optimal[step].tokens[0] ? 1 : 0;
    }
  }
  EXPECT_GT(not_the_first, 0);
}

TEST_P(PresetTest, OctLearnsTheCompletionThatBruteForceFinds) {
  auto [exercise, script] = random_exercise(preset("oct"), 4);
  for (Rows& rows : script) {
    std::for_each(rows.begin(), rows.begin() + 3, [](Vector& scores) { scores[kEnd] = -9; });
  }
  const Learned same_words = learn(device(), exercise, script);
  expect_loss_of_actions(same_words, exercise, script);
  exercise.learner.target = Target::shortest;
  const Learned shortest = learn(device(), exercise, script);
  expect_loss_of_actions(shortest, exercise, script);
  EXPECT_NE(shortest.score_gradients, same_words.score_gradients);
}

TEST_P(PresetTest, OctFollowsReferencesPastTheEdgesOfAWarp) {
  // After all but the last space and then an X, ending and adding the space are equally near.
  std::vector<Tokens> references;
  Script script;
  for (const int length : {32, 33, 65}) {
    Tokens& tokens = references.emplace_back(length, kA);
    tokens.back() = kX;
    script.push_back(says(tokens));
    tokens.back() = kSpace;
  }
  Exercise exercise = exercise_of(preset("oct"), references);
  exercise.learner.cap_extra = 0;
  for (const Rows& steps : learn(device(), exercise, script).score_gradients) {
    EXPECT_TRUE(within(steps.back(), {0, 0, -1, 1}, kRounding));
  }
  exercise.learner.target = Target::shortest;
  for (const Rows& steps : learn(device(), exercise, script).score_gradients) {
    EXPECT_TRUE(within(steps.back(), {-1, 0, 0, 1}, kRounding));
  }
}

TEST_P(PresetTest, PolicyGradientWeighsEachSampleByItsAdvantage) {
  for (const Baseline baseline : {Baseline::leave_one_out, Baseline::self_critical}) {
    Learner learner = preset("policy-gradient");
    learner.baseline = baseline;
    learner.samples = baseline == Baseline::leave_one_out ? 3 : 1;
    learner.gold_weight = baseline == Baseline::leave_one_out ? 0 : 0.2F;
    const auto [exercise, script] = random_exercise(learner, 3);
    expect_loss_of_actions(learn(device(), exercise, script), exercise, script);
  }
}

TEST_P(PresetTest, PolicyGradientCountsTheLastTokenOfASampleThatWasCutOff) {
  Exercise exercise = exercise_of(preset("policy-gradient"), {{kA}});
  exercise.learner.samples = 2;
  exercise.learner.gold_weight = 0;
  exercise.learner.cap_extra = 0;
  Script script{says({kA, kEnd}), says({kA, kB})};
  script[1][1] = {-30, -30, 0, 0};
  // The second has 1 error more in 2 reference steps, is 1 of 2 samples, and had a chance of 1/2.
  EXPECT_NEAR(learn(device(), exercise, script).tally.loss, -std::log(2) / 4, kRounding);
}

OCD_TEST_ON_BOTH_BACK_ENDS(PresetTest);

/// Rows of the decoder that share an example's encoding.
class CopiesTest : public GradientTest {
 protected:
  static Problem sampled_problem(Baseline baseline) {
    RecogniserOptions options = kTinyOptions;
    options.encoder.layers = 1;
    options.ctc_weight = 0.1F;
    Problem problem = tiny_problem(options, {{5, 2}, {9, 1}});
    problem.learner = preset("policy-gradient");
    problem.learner.baseline = baseline;
    problem.learner.samples = 3;
    problem.learner.gold_weight = 0.5F;
    return problem;
  }
};

TEST_P(CopiesTest, LeaveOneOutHasTheGradientOfItsWeightedLoss) {
  const std::vector<Tokens> actions =
      check_every_element(sampled_problem(Baseline::leave_one_out)).actions;
  ASSERT_EQ(actions.size(), 2 * 4);
  EXPECT_GT(std::set(actions.begin() + 1, actions.begin() + 4).size(), 1);
}

TEST_P(CopiesTest, SelfCriticalHasAGoldRowAndAGreedyOne) {
  Problem problem = sampled_problem(Baseline::self_critical);
  const std::vector<Tokens> actions = check_every_element(problem).actions;
  ASSERT_EQ(actions.size(), 2 * 5);
  problem.learner = kMle;
  EXPECT_THAT(roll_in(device(), problem).actions, testing::ElementsAre(actions[0], actions[5]));
  problem.learner = kOcd;
  problem.learner.roll_in = RollIn::greedy;
  EXPECT_THAT(roll_in(device(), problem).actions, testing::ElementsAre(actions[1], actions[6]));
}

OCD_TEST_ON_BOTH_BACK_ENDS(CopiesTest);
OCD_TEST_IN_BF16(CopiesTest);

/// Each fresh trajectory spells the number of its update, so that a replay tells where it came
/// from.
class AggregateTest : public BackEndTest {
 protected:
  static constexpr int kExamples = 96;

  static Exercise aggregated(float replay) {
    Exercise exercise = exercise_of(preset("dagger"), std::vector(kExamples, Tokens{kA}));
    exercise.examples[1].reference = {kB, kA};
    exercise.learner.aggregate = 2;
    exercise.learner.replay = replay;
    return exercise;
  }

  TrajectoryStore store_for(const Exercise& exercise) {
    std::vector<Index> caps;
    caps.reserve(exercise.examples.size());
    for (const Example& example : exercise.examples) {
      caps.push_back(exercise.learner.cap(std::ssize(example.reference)));
    }
    return {device(), exercise.learner, caps};
  }

  /// The update, from 1 to 9, that each example's trajectory was made in. Rows rotate.
  std::vector<int> run(Exercise exercise, const TrajectoryStore& store, int update) {
    exercise.update.number = update;
    std::ranges::rotate(exercise.examples, exercise.examples.begin() + update);
    const Script script(kExamples, says({1 + (update - 1) / 3, 1 + (update - 1) % 3, kEnd}));
    const Learned learned = learn(device(), exercise, script, store.aggregate());
    std::vector<int> origins(kExamples);
    for (std::size_t row = 0; const Tokens& actions : learned.actions) {
      EXPECT_THAT(actions, testing::ElementsAre(testing::_, testing::_, kEnd));
      origins[exercise.examples[row++].index] = 3 * (actions.at(0) - 1) + actions.at(1);
    }
    return origins;
  }
};

TEST_P(AggregateTest, AReplayIsAnEarlierTrajectoryOfTheSameExample) {
  const Exercise exercise = aggregated(0.4F);
  const TrajectoryStore store = store_for(exercise);
  std::vector<std::set<int>> fresh(kExamples);
  double replays = 0;
  for (int update = 1; update <= 4; ++update) {
    for (std::size_t example = 0; const int origin : run(exercise, store, update)) {
      if (origin == update) {
        fresh[example].insert(origin);
      }
      EXPECT_THAT(fresh[example++], testing::Contains(origin));
      replays += origin != update ? 1 : 0;
    }
  }
  expect_binomial(replays, 3 * kExamples, 0.4);
}

TEST_P(AggregateTest, TheReservoirKeepsEveryPastTrajectoryAlike) {
  const TrajectoryStore filled = store_for(aggregated(0));
  for (int update = 1; update <= 4; ++update) {
    EXPECT_THAT(run(aggregated(0), filled, update), testing::Each(update));
  }
  TrajectoryStore replaying = store_for(aggregated(1));
  replaying.assign(filled.download(), kVocabulary);
  const std::vector<int> origins = run(aggregated(1), replaying, 5);
  for (int update = 1; update <= 4; ++update) {
    expect_binomial(static_cast<double>(std::ranges::count(origins, update)), kExamples, 0.25);
  }
  EXPECT_EQ(replaying.download(), filled.download());
  EXPECT_THROW(replaying.assign(filled.download(), kX), InputError);
  EXPECT_THROW(replaying.assign({}, kVocabulary), InputError);
}

OCD_TEST_ON_BOTH_BACK_ENDS(AggregateTest);

}  // namespace
}  // namespace ocd::test
