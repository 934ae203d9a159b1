// Beam search on real models against searches in fp64, and on scripted scores by hand.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/models/back_end_test.hpp"
#include "tests/models/scripts.hpp"
#include "tests/reference/sequences.hpp"

namespace ocd::test {
namespace {

std::vector<Tokens> actions_of(const auto& list) {
  std::vector<Tokens> actions;
  actions.reserve(list.size());
  for (const auto& hypothesis : list) {
    actions.push_back(hypothesis.actions);
  }
  return actions;
}

/// A larger decoder makes the scores depend more on the prefix.
Problem opinionated_problem(Token vocabulary, const std::vector<ExampleSize>& sizes) {
  Problem problem = random_problem(kTinyOptions, 3, vocabulary, sizes);
  for (auto& [name, values] : problem.model.weights) {
    for (double& value : values) {
      value *= name.starts_with("decoder.") ? 2 : 1;
    }
  }
  return problem;
}

class BeamTest : public BackEndTest {
 protected:
  /// The reference searches each example alone, with a beam of `width`, and never stops early.
  void check(const Problem& problem, const ops::BeamOptions& options, const Tokens& caps,
             std::size_t width) {
    const Lists lists = search(device(), problem, options, caps);
    for (std::size_t row = 0; row < caps.size(); ++row) {
      const Rows values = reference::encode(problem.model, problem.examples[row].frames);
      const auto scores = [&](const Tokens& prefix) {
        return reference::next_scores(problem.model, values, prefix);
      };
      std::vector<reference::Found> expected =
          reference::Search{scores, caps[row], options.length_exponent, options.min_length}.run(
              width);
      expected.resize(std::min<std::size_t>(expected.size(), options.best));
      ASSERT_EQ(actions_of(lists[row]), actions_of(expected)) << row;
      for (std::size_t n = 0; const Hypothesis& found : lists[row]) {
        EXPECT_TRUE(close({found.log_probability, found.score},
                          {expected[n].log_probability, expected[n].score},
                          model_tolerance(precision()).scores));
        ++n;
      }
    }
  }

  /// It ends with chance 0.4, then 0.6, then surely. The only other token is A.
  std::vector<Hypothesis> search_hesitant(const ops::BeamOptions& options) {
    const double low = std::log(0.4);
    const double high = std::log(0.6);
    return search(device(), Script{{{low, high}, {high, low}, {0, -kInfinity}}}, options, {5})[0];
  }
};

TEST_P(BeamTest, AWideBeamIsExhaustiveSearch) {
  // The last of three steps has 4 prefixes of 3 extensions each.
  const Problem problem = opinionated_problem(3, {{7, 0}, {2, 0}});
  for (const ops::BeamOptions& options :
       {ops::BeamOptions{12, 20, 0.5F}, {12, 1, 0}, {12, 3, 1}, {12, 2, 2, 1}, {12, 5, 0.5F, 2}}) {
    SCOPED_TRACE(options.best);
    check(problem, options, {3, 2}, SIZE_MAX);
  }
}

TEST_P(BeamTest, ANarrowBeamFindsWhatItWouldAloneAndWithNoEarlyStop) {
  const Problem problem = opinionated_problem(5, {{3, 0}, {11, 0}, {0, 0}, {1, 0}});
  for (const ops::BeamOptions& options : {ops::BeamOptions{3, 1, 0}, {3, 2, 1}, {2, 3, 0.5F, 2}}) {
    SCOPED_TRACE(options.best);
    check(problem, options, {5, 7, 3, 1}, options.width);
  }
}

TEST_P(BeamTest, TakesMoreTokensThanABlockHasThreads) {
  check(opinionated_problem(301, {{3, 0}}), {.width = 3, .best = 3}, {2}, 3);
}

TEST_P(BeamTest, ABeamOfOneIsGreedy) {
  Problem problem = opinionated_problem(4, {{7, 3}, {11, 4}, {2, 0}, {9, 2}});
  problem.learner.roll_in = RollIn::greedy;
  const Lists lists = search(device(), problem, {}, {5, 6, 2, 4});
  for (std::size_t row = 0; const Tokens& greedy : roll_in(device(), problem, false).actions) {
    EXPECT_THAT(actions_of(lists[row++]), testing::ElementsAre(greedy));
  }
}

TEST_P(BeamTest, TheEarlyStopWaitsForALongHypothesisThatScoresBetter) {
  // Ending at once scores ln 0.7. Twenty sure steps from 0.3 score ln 0.3 over the root of 20.
  Tokens tokens(19, kA);
  tokens.push_back(kEnd);
  Script script{says(tokens), says({kB, kEnd})};
  script[0][0] = {std::log(0.7), std::log(0.3), -30, -30};
  const Lists lists = search(device(), script, {.width = 2}, {40, 40});
  EXPECT_THAT(actions_of(lists[0]), testing::ElementsAre(tokens));
  EXPECT_THAT(actions_of(lists[1]), testing::ElementsAre(Tokens{kB, kEnd}));
}

TEST_P(BeamTest, AnEndTokenAtTheCapEndsAHypothesisAndAnyOtherIsCutOff) {
  Script script{says({kA, kB, kEnd}), says({kA})};
  script[1][0][kEnd] = -10;  // The runner-up, but an unlikely ending must not hide the cut.
  for (const int width : {1, 2}) {
    const Lists lists = search(device(), script, {.width = width}, {3, 3});
    EXPECT_THAT(actions_of(lists[0]), testing::ElementsAre(Tokens{kA, kB, kEnd}));
    EXPECT_THAT(actions_of(lists[1]), testing::ElementsAre(Tokens{kA, kA, kA}));
  }
}

TEST_P(BeamTest, OnlyRawScoresPreferTheEmptyHypothesis) {
  const Tokens one_a{kA, kEnd};
  EXPECT_EQ(search_hesitant({.width = 1, .length_exponent = 0}).at(0).actions, one_a);
  EXPECT_EQ(search_hesitant({.width = 2, .length_exponent = 0}).at(0).actions, Tokens{kEnd});
  EXPECT_EQ(search_hesitant({.width = 2, .length_exponent = 0, .min_length = 1}).at(0).actions,
            one_a);
  EXPECT_EQ(search_hesitant({.width = 2}).at(0).actions, one_a);
}

TEST_P(BeamTest, ABeamWiderThanTheVocabularyInventsNothing) {
  Vector chances;
  for (const Hypothesis& found : search_hesitant({.width = 8, .best = 8, .length_exponent = 0})) {
    chances.push_back(std::exp(found.log_probability));
  }
  EXPECT_TRUE(within(chances, {0.40, 0.36, 0.24}, kRounding));
}

OCD_TEST_ON_BOTH_BACK_ENDS(BeamTest);

}  // namespace
}  // namespace ocd::test
