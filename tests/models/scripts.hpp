// Exercises on scripted scores, over three tokens and the end token.
#pragma once

#include <gtest/gtest.h>

#include "tests/models/checks.hpp"
#include "tests/support/numbers.hpp"

namespace ocd::test {

inline constexpr Token kEnd = ops::kEndToken;
inline constexpr Token kA = 1;
inline constexpr Token kB = 2;
inline constexpr Token kX = 3;
inline constexpr Token kVocabulary = 4;

/// Of a probability or a step's loss, worked out in fp32.
inline constexpr double kRounding = 1e-5;

/// Scores that make each token in turn certain, even for a sample.
inline Rows says(const Tokens& tokens) {
  Rows rows;
  for (const Token token : tokens) {
    rows.emplace_back(kVocabulary).at(token) = 30;
  }
  return rows;
}

inline Exercise exercise_of(const Learner& learner, const std::vector<Tokens>& references) {
  Exercise exercise{learner, kVocabulary};
  for (const Tokens& reference : references) {
    exercise.examples.push_back({static_cast<int>(exercise.examples.size()), reference});
  }
  exercise.update.beta = learner.beta.start;
  return exercise;
}

/// Many examples with random references and scores.
inline std::pair<Exercise, Script> random_exercise(const Learner& learner, int longest = 6) {
  constexpr int kExamples = 24;
  Random random;
  std::vector<Tokens> references(kExamples);
  for (Tokens& reference : references) {
    reference.resize(random.integer(0, longest));
    std::ranges::generate(reference, [&] { return random.integer(kA, kX); });
  }
  Script script(references.size() * learner.copies().size(), Rows(8));
  for (Rows& rows : script) {
    std::ranges::generate(rows, [&] { return random.reals(kVocabulary, 1); });
  }
  return {exercise_of(learner, references), script};
}

/// The loss and its gradient are those of the targets of the actions that were taken.
inline void expect_loss_of_actions(const Learned& learned, const Exercise& exercise,
                                   Script script) {
  for (std::size_t row = 0; row < script.size(); ++row) {
    script[row].resize(learned.actions[row].size(), Vector(script[row].back()));
  }
  const auto [loss, gradient] = expected_loss(exercise, learned.actions, script);
  EXPECT_NEAR(learned.tally.loss, loss, kRounding * learned.tally.steps);
  EXPECT_TRUE(within(concatenate(learned.score_gradients), gradient, kRounding));
  EXPECT_TRUE(all_zero(learned.later_score_gradients));
}

}  // namespace ocd::test
