// The persistent decoder at the edges of its splits, against the general loops on the same card and
// against the fp64 reference.
#include "tests/models/gradient_checks.hpp"
#include "tests/reference/oracle.hpp"

namespace ocd::test {
namespace {

class FusedDecoderTest : public GradientTest {
 protected:
  /// Utterances of 0 to `frames` frames and 0 to `tokens` tokens, the first having the most.
  static Problem ragged_problem(int encoder_hidden, const DecoderOptions& decoder, Token vocabulary,
                                Index batch, Index frames, Index tokens) {
    std::vector<ExampleSize> sizes;
    sizes.reserve(batch);
    for (Index row = 0; row < batch; ++row) {
      sizes.push_back({row == 2 ? 0 : frames - row * 7 % frames, tokens - row % (tokens + 1)});
    }
    Problem problem = random_problem(
        {.stack = 1, .encoder = {.layers = 1, .hidden = encoder_hidden}, .decoder = decoder}, 8,
        vocabulary, sizes);
    problem.learner = kMle;
    return problem;
  }

  static Problem general(Problem problem) {
    problem.options.general_only = true;
    return problem;
  }

  /// The steps' scores are held to the reference, which takes the same actions.
  RolledIn check_roll_in(const Problem& problem) {
    RolledIn rolled = roll_in(device(), problem);
    EXPECT_EQ(rolled.fused.forward, has_clusters());
    EXPECT_TRUE(close(concatenate(rolled.scores),
                      concatenate(expected_scores(problem, rolled.actions)), tolerance().scores));
    return rolled;
  }

  Learned learn_fused(const Problem& problem) {
    Learned learned = learn(device(), problem);
    EXPECT_EQ(learned.fused.forward, has_clusters());
    EXPECT_EQ(learned.fused.backward, has_clusters());
    return learned;
  }

  Learned check(const Problem& problem) {
    EXPECT_TRUE(close(concatenate(roll_in(device(), problem).scores),
                      concatenate(roll_in(device(), general(problem)).scores), tolerance().scores));
    Learned fused = learn_fused(problem);
    const Learned expected = learn(device(), general(problem));
    EXPECT_FALSE(expected.fused.forward || expected.fused.backward);
    expect_close(fused.gradients, expected.gradients, tolerance().gradients);
    return fused;
  }

  /// Rounding may flip a near tie, and with it the rest of that row.
  void expect_general_actions(const Problem& problem, const std::vector<Tokens>& fused) {
    const std::vector<Tokens> expected = roll_in(device(), general(problem)).actions;
    int differing = 0;
    for (std::size_t row = 0; row < fused.size(); ++row) {
      differing += fused[row] != expected[row] ? 1 : 0;
    }
    EXPECT_LE(differing, 1);
  }

  /// Each example has three rows.
  static Problem by_policy_gradient(Problem problem) {
    problem.learner = kOcd;
    problem.learner.target = Target::reward;
    problem.learner.samples = 2;
    return problem;
  }

  static Problem mixed(Problem problem, Expert expert, float beta) {
    problem.learner = kOcd;
    problem.learner.expert = expert;
    problem.learner.beta.start = problem.update.beta = beta;
    return problem;
  }

  /// Holds each of the expert's actions to the reference's optimal set. Returns how many times
  /// that set offered a choice.
  static int check_experts_turns(const Problem& problem, const RolledIn& rolled) {
    int choices = 0;
    for (std::size_t row = 0; row < rolled.actions.size(); ++row) {
      const Example& example = problem.examples[row];
      const Tokens& actions = rolled.actions[row];
      const ops::Noise noise{&problem.update, {&example.index, {1}}};
      const auto optimal = reference::completions(
          example.reference, {actions.begin(), actions.end() - 1}, ops::kEndToken);
      for (Index step = 0; step < std::ssize(actions); ++step) {
        const ops::RandomBits bits = noise.of(0, ops::Purpose::expert)(step);
        if (!ops::is_experts_turn(bits, noise)) {
          continue;
        }
        const Tokens& set = optimal[step].tokens;
        choices += set.size() > 1 ? 1 : 0;
        // The kernel compares scores before it rounds them, so it may take either of a rounded tie.
        const auto score = [&](Token token) { return rolled.scores[row][step][token]; };
        const bool is_right =
            problem.learner.expert == Expert::any
                ? actions[step] == set[ops::to_below(bits.words[1], std::ssize(set))]
                : std::ranges::count(set, actions[step]) == 1 &&
                      score(actions[step]) == score(std::ranges::max(set, {}, score));
        EXPECT_TRUE(is_right) << "row " << row << ", step " << step;
      }
    }
    return choices;
  }

  static constexpr DecoderOptions kNarrow{.embedding = 8, .hidden = 16, .attention_width = 16};
  static constexpr DecoderOptions kWide{.embedding = 96, .hidden = 256, .attention_width = 128};
  static constexpr DecoderOptions kWidest{.embedding = 96, .hidden = 384, .attention_width = 128};
  /// More tokens than fit in the registers of the two blocks that kNarrow has.
  static constexpr Token kManyTokens = 451;
  /// More rows than an H100 holds such pairs of blocks, and an odd number.
  static constexpr Index kManyRows = 69;
};

TEST_P(FusedDecoderTest, ScorersShareFramesAtTheEdgesOfATile) {
  for (const Index frames : {15, 16, 17, 65}) {
    SCOPED_TRACE(frames);
    check(ragged_problem(16,
                         {.embedding = 8, .hidden = 32, .attention_width = 48, .location_taps = 16},
                         7, 3, frames, 3));
  }
}

TEST_P(FusedDecoderTest, TakesMoreFramesThanABlockHasThreads) {
  check(ragged_problem(8, kNarrow, 5, 1, 530, 2));
}

TEST_P(FusedDecoderTest, TakesMoreTokensThanAWarpHasLanesAndFewerThanBlocks) {
  check(ragged_problem(8, kNarrow, 150, 2, 5, 3));
  check(ragged_problem(16, {.embedding = 8, .hidden = 32, .attention_width = 16}, 3, 2, 5, 3));
}

TEST_P(FusedDecoderTest, SequencesShareTheWidestCluster) {
  DecoderOptions additive = kWide;
  additive.attention = Attention::additive;
  check(ragged_problem(256, additive, 33, 17, 3, 1));
}

TEST_P(FusedDecoderTest, SamplesTheTokensOfTheGeneralLoop) {
  Problem problem = ragged_problem(8, kNarrow, 9, 12, 4, 4);
  problem.learner = kOcd;
  expect_general_actions(problem, check_roll_in(problem).actions);
}

TEST_P(FusedDecoderTest, RowsShareAnExamplesEncoding) {
  const Problem problem = by_policy_gradient(ragged_problem(8, kNarrow, 5, 2, 17, 2));
  expect_general_actions(problem, learn_fused(problem).actions);
  check_two_directions(problem);
}

TEST_P(FusedDecoderTest, AClusterStraddlesTwoExamplesRows) {
  const Problem problem = by_policy_gradient(ragged_problem(8, kNarrow, 5, kManyRows / 3, 3, 1));
  learn_fused(problem);
  check_two_directions(problem);
}

TEST_P(FusedDecoderTest, MixesInTheActionsOfTheGeneralLoop) {
  for (const Expert expert : {Expert::any, Expert::likeliest}) {
    const Problem problem = mixed(ragged_problem(8, kNarrow, 9, 6, 4, 5), expert, 0.5F);
    const RolledIn rolled = check_roll_in(problem);
    EXPECT_GT(check_experts_turns(problem, rolled), 0);
    expect_general_actions(problem, rolled.actions);
  }
}

TEST_P(FusedDecoderTest, LearnsFromAMixedRollIn) {
  const Problem problem = mixed(ragged_problem(8, kNarrow, 9, 2, 4, 3), Expert::likeliest, 0.5F);
  learn_fused(problem);
  check_two_directions(problem);
}

TEST_P(FusedDecoderTest, ExpertFollowsReferencesAtTheEdgesOfAWord) {
  for (const auto& [expert, vocabulary] : {std::pair(Expert::any, 64), std::pair(Expert::any, 65),
                                           std::pair(Expert::likeliest, kManyTokens)}) {
    SCOPED_TRACE(vocabulary);
    Problem problem = mixed(ragged_problem(8, kNarrow, vocabulary, 3, 2, 33), expert, 0.5F);
    // Tokens repeat, and in the largest vocabulary two of them share a bit of the set's filter.
    for (Example& example : problem.examples) {
      for (Token& token : example.reference) {
        token = token % 4 == 0 ? ops::min(65, vocabulary - 1) : token % 4;
      }
    }
    EXPECT_GT(check_experts_turns(problem, check_roll_in(problem)), 0);
  }
}

TEST_P(FusedDecoderTest, ExpertLeadsSequencesThatShareACluster) {
  for (const auto& [expert, vocabulary] :
       {std::pair(Expert::likeliest, 9), std::pair(Expert::any, kManyTokens)}) {
    const Problem problem =
        mixed(ragged_problem(8, kNarrow, vocabulary, kManyRows, 3, 2), expert, 0.5F);
    EXPECT_GT(check_experts_turns(problem, check_roll_in(problem)), 0);
  }
}

TEST_P(FusedDecoderTest, StreamsAVocabularyThatDoesNotFit) {
  Problem problem = ragged_problem(8, kNarrow, kManyTokens, 3, 129, 2);
  problem.learner = kOcd;
  expect_general_actions(problem, check_roll_in(problem).actions);
}

TEST_P(FusedDecoderTest, StreamsRecurrentWeightsThatDoNotFit) {
  const Problem problem =
      ragged_problem(8, {.embedding = 8, .hidden = 272, .attention_width = 16}, 5, 3, 33, 1);
  learn_fused(problem);
  check_two_directions(problem);
}

OCD_TEST_IN_BF16(FusedDecoderTest);

using CudaLargeFusedDecoderTest = FusedDecoderTest;

TEST_P(CudaLargeFusedDecoderTest, IsRightAndRepeatsBitForBit) {
  for (const Problem& problem :
       {ragged_problem(256, kWide, 32, 33, 160, 20), ragged_problem(64, {}, 17, 200, 70, 20),
        ragged_problem(384, kWidest, 10000, 17, 420, 6)}) {
    const Learned first = check(problem);
    for (int repeat = 0; repeat < 5; ++repeat) {
      EXPECT_EQ(learn(device(), problem).gradients, first.gradients);
    }
  }
}

OCD_TEST_IN_BF16(CudaLargeFusedDecoderTest);

}  // namespace
}  // namespace ocd::test
