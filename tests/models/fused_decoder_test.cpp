// The persistent decoder at the edges of its splits, against the general loops on the same card.
// recogniser_test.cpp holds both to the fp64 reference, on shapes small enough for that.
#include "tests/models/checks.hpp"
#include "tests/support/device_test.hpp"

namespace ocd::test {
namespace {

class CudaFusedDecoderTest : public DeviceTest {
 protected:
  Precision precision() const override { return Precision::bf16; }

  /// Utterances of 0 to `frames` frames and 0 to `tokens` tokens, the first having the most.
  static Problem ragged_problem(int encoder_hidden, const DecoderOptions& decoder, Token vocabulary,
                                Index batch, Index frames, Index tokens) {
    std::vector<ExampleSize> sizes;
    for (Index row = 0; row < batch; ++row) {
      sizes.push_back({row == 2 ? 0 : frames - row * 7 % frames, tokens - row % (tokens + 1)});
    }
    Problem problem = random_problem(
        {.stack = 1, .encoder = {.layers = 1, .hidden = encoder_hidden}, .decoder = decoder}, 8,
        vocabulary, sizes);
    problem.learner = kMle;
    return problem;
  }

  Learned check(Problem problem) {
    const ModelTolerance tolerance = model_tolerance(precision());
    const RolledIn scores = roll_in(device(), problem);
    Learned fused = learn(device(), problem);
    problem.options.general_only = true;
    EXPECT_TRUE(close(concatenate(scores.scores), concatenate(roll_in(device(), problem).scores),
                      tolerance.scores));
    expect_close(fused.gradients, learn(device(), problem).gradients, tolerance.gradients);
    return fused;
  }

  static constexpr DecoderOptions kNarrow{.embedding = 8, .hidden = 16, .attention_width = 16};
  static constexpr DecoderOptions kWide{.embedding = 96, .hidden = 256, .attention_width = 128};
};

TEST_F(CudaFusedDecoderTest, ScorersShareFramesAtTheEdgesOfATile) {
  for (const Index frames : {15, 16, 17, 65}) {
    SCOPED_TRACE(frames);
    check(ragged_problem(16,
                         {.embedding = 8, .hidden = 32, .attention_width = 48, .location_taps = 16},
                         7, 3, frames, 3));
  }
}

TEST_F(CudaFusedDecoderTest, TakesMoreFramesThanABlockHasThreads) {
  check(ragged_problem(8, kNarrow, 5, 1, 530, 2));
}

TEST_F(CudaFusedDecoderTest, TakesMoreTokensThanAWarpHasLanesAndFewerThanBlocks) {
  check(ragged_problem(8, kNarrow, 150, 2, 5, 3));
  check(ragged_problem(16, {.embedding = 8, .hidden = 32, .attention_width = 16}, 3, 2, 5, 3));
}

TEST_F(CudaFusedDecoderTest, SequencesShareTheWidestCluster) {
  DecoderOptions additive = kWide;
  additive.attention = Attention::additive;
  check(ragged_problem(256, additive, 33, 17, 3, 1));
}

TEST_F(CudaFusedDecoderTest, SamplesTheTokensOfTheGeneralLoop) {
  // Rounding may flip a near tie, and with it the rest of that row.
  Problem problem = ragged_problem(8, kNarrow, 9, 12, 4, 4);
  problem.learner = kOcd;
  const std::vector<Tokens> fused = roll_in(device(), problem).actions;
  problem.options.general_only = true;
  const std::vector<Tokens> general = roll_in(device(), problem).actions;
  int differing = 0;
  for (std::size_t row = 0; row < fused.size(); ++row) {
    differing += fused[row] != general[row] ? 1 : 0;
  }
  EXPECT_LE(differing, 1);
}

using CudaLargeFusedDecoderTest = CudaFusedDecoderTest;

TEST_F(CudaLargeFusedDecoderTest, IsRightAndRepeatsBitForBit) {
  for (const Problem& problem :
       {ragged_problem(256, kWide, 32, 33, 160, 20), ragged_problem(64, {}, 17, 200, 70, 20)}) {
    const Learned first = check(problem);
    for (int repeat = 0; repeat < 5; ++repeat) {
      EXPECT_EQ(learn(device(), problem).gradients, first.gradients);
    }
  }
}

}  // namespace
}  // namespace ocd::test
