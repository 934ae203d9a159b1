// The batched oracle against the full table, on random pairs of every size and layout.
#include <gtest/gtest.h>

#include <ocd/oracle.hpp>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <ranges>
#include <string_view>
#include <vector>

#include "tests/kernels/oracle_checks.hpp"
#include "tests/support/assertions.hpp"

namespace ocd::test {
namespace {

class OracleTest : public OracleStrategyTest {
 protected:
  static void expect_solved(DeviceOracle& oracle, const Pairs& pairs) {
    const Token end_token = oracle.arguments().options.end_token;
    EXPECT_TRUE(same_rows(oracle.completions().download(),
                          reference_rows(pairs, end_token, oracle.prefixes())));
    EXPECT_EQ(oracle.distances(), reference_distances(pairs));
  }

  void check(const OracleOptions& options, const Pairs& pairs, const OracleLayout& layout = {}) {
    DeviceOracle oracle(device(), options, pairs, layout);
    oracle.run();
    expect_solved(oracle, pairs);
  }

  void check_ragged(const OracleOptions& options, Index reference_length, Index hypothesis_length,
                    int others) {
    SCOPED_TRACE(testing::Message() << "vocabulary " << options.vocabulary << ", lengths "
                                    << reference_length << " and " << hypothesis_length);
    check(options, PairMaker(options).ragged(reference_length, hypothesis_length, others));
  }

  OracleOptions letters() const { return options(30); }
  Pairs words() const { return PairMaker(letters()).ragged(40, 37, 3); }
};

TEST_P(OracleTest, TakesAnyVocabulary) {
  for (const Token vocabulary : {2, 3, 30, 32, 33, 64, 65, 256, 257, 70'000, 250'000}) {
    check_ragged(options(vocabulary, 0), 70, 40, 2);
    check_ragged(options(vocabulary, vocabulary - 1), 20, 30, 2);
  }
}

TEST_P(OracleTest, TellsApartTokensThatShareTheirLowBits) {
  constexpr Token kBit = 1 << 16;
  check(options(250'000),
        {.references = {{5, 5 + kBit, 5 + 256, 5 + 2 * kBit, 5}},
         .hypotheses = {{5 + 3 * kBit, 5 + 3 * kBit, 5 + 3 * kBit, 5 + 3 * kBit, 5 + kBit}}});
}

TEST_P(OracleTest, TakesAnyBatch) {
  check(letters(), {});
  check_ragged(letters(), 9, 9, 150);
}

TEST_P(OracleTest, TakesReferencesAroundMultiplesOfAWarp) {
  for (const Index length : {1, 31, 32, 33, 63, 64, 65, 127, 128, 129, 256, 257, 512, 513}) {
    check_ragged(options(length % 2 == 0 ? 5 : 300), length, std::min<Index>(length + 4, 70), 1);
  }
}

// A wavefront covers 1024 reference tokens at once.
TEST_P(OracleTest, TakesReferencesOfSeveralStrips) {
  for (const Index length : {1023, 1024, 1025, 2048, 2049, 8192, 8300}) {
    check_ragged(options(length % 2 == 0 ? 30 : 70'000), length, 12, 1);
  }
}

// The oracle keeps 1024 rows at once.
TEST_P(OracleTest, TakesHypothesesOfSeveralBands) {
  for (const Index length : {1022, 1023, 1024, 1025, 2050}) {
    check_ragged(options(length % 2 == 0 ? 5 : 300), 35, length, 1);
  }
}

TEST_P(OracleTest, FollowsAHypothesisAcrossAStripAndABand) {
  check_ragged(options(300), 1070, 1060, 0);
}

TEST_P(OracleTest, FillsASetWithEveryReferenceToken) {
  Tokens distinct(100);
  std::iota(distinct.begin(), distinct.end(), 2);
  check(options(102), {.references = {distinct}, .hypotheses = {Tokens(101, 1)}});
}

TEST_P(OracleTest, TakesBatchMajorViews) {
  check(letters(), words(), {.batch_major = true});
}

TEST_P(OracleTest, IgnoresPadding) {
  for (const Token padding : {-1, 0, 29}) {
    check(letters(), words(), {.padding = padding});
  }
}

TEST_P(OracleTest, ClampsLengths) {
  const Pairs pairs{.references = {{1, 2, 3}, {}}, .hypotheses = {{}, {3, 1}}};
  DeviceOracle oracle(device(), letters(), pairs);
  const DeviceArray<std::int32_t, 1> reference_lengths(device(), {2}, {99, -1});
  const DeviceArray<std::int32_t, 1> hypothesis_lengths(device(), {2}, {-99, 3});
  oracle.arguments().references.lengths = reference_lengths.view();
  oracle.arguments().hypotheses.lengths = hypothesis_lengths.view();
  oracle.run();
  expect_solved(oracle, pairs);
}

TEST_P(OracleTest, GivesWholeDistancesWithFewerPrefixesOrNone) {
  for (const Pairs& pairs : {words(), PairMaker(letters()).ragged(1030, 20, 1),
                             PairMaker(letters()).ragged(20, 1030, 1)}) {
    for (const Index prefixes : {0, 1, 20}) {
      SCOPED_TRACE(testing::Message() << prefixes << " prefixes");
      DeviceOracle oracle(device(), letters(), pairs, prefixes);
      oracle.run();
      expect_solved(oracle, pairs);
    }
  }
}

TEST_P(OracleTest, LeavesOutAnyOutputs) {
  const Pairs pairs = PairMaker(letters()).ragged(10, 12, 1);
  for (unsigned absent = 1; absent < 16; ++absent) {
    SCOPED_TRACE(testing::Message() << "absent " << absent);
    DeviceOracle oracle(device(), letters(), pairs);
    OracleOutputs& outputs = oracle.arguments().outputs;
    std::vector<Rows> rows = reference_rows(pairs, 0, oracle.prefixes());
    std::vector<std::int32_t> distances = reference_distances(pairs);
    const auto expect_unwritten = [&](auto Completion::* part, const auto& poison) {
      for (Completion& row : rows | std::views::join) {
        row.*part = poison;
      }
    };

    if ((absent & 1) != 0) {
      outputs.completions.tokens = {};
      outputs.completions.counts = {};
      expect_unwritten(&Completion::tokens, Tokens{-1});
    }
    if ((absent & 2) != 0) {
      outputs.completions.minima = {};
      expect_unwritten(&Completion::minimum, -1);
    }
    if ((absent & 4) != 0) {
      outputs.completions.end_regrets = {};
      expect_unwritten(&Completion::end_regret, -1);
    }
    if ((absent & 8) != 0) {
      outputs.distances = {};
      std::ranges::fill(distances, -1);
    }
    oracle.run();
    EXPECT_TRUE(same_rows(oracle.completions().download(), rows));
    EXPECT_EQ(oracle.distances(), distances);
  }
}

TEST_P(OracleTest, RunsInAGraph) {
  DeviceOracle oracle(device(), letters(), words());
  Graph graph;
  for (int replay = 0; replay < 2; ++replay) {
    device().replay(graph, [&] { oracle.run(); });
    expect_solved(oracle, words());
  }
}

TEST_P(OracleTest, AsksForEnoughWorkspaceForSmallerShapes) {
  const auto bytes = [](Index batch, Index reference_length, Index prefixes) {
    return Device::oracle_workspace_bytes({batch, reference_length, prefixes});
  };
  for (Index size = 1; size <= 2100; ++size) {
    ASSERT_LE(bytes(size - 1, 50, 50), bytes(size, 50, 50));
    ASSERT_LE(bytes(3, size - 1, 50), bytes(3, size, 50));
    ASSERT_LE(bytes(3, 1500, size - 1), bytes(3, 1500, size));
  }
}

TEST_P(OracleTest, RefusesBadArguments) {
  const auto refused = [&](std::string_view argument,
                           const std::function<void(OracleArguments&)>& spoil) {
    DeviceOracle oracle(device(), letters(), words());
    spoil(oracle.arguments());
    return refuses(argument, [&] { oracle.run(); });
  };
  EXPECT_TRUE(refused("vocabulary", [](auto& call) { call.options.vocabulary = 0; }));
  EXPECT_TRUE(refused("end_token", [](auto& call) { call.options.end_token = 30; }));
  EXPECT_TRUE(refused("references", [](auto& call) { call.references.lengths.shape[0] = 1; }));
  EXPECT_TRUE(refused("hypotheses", [](auto& call) { call.hypotheses.tokens.shape[1] = 1; }));
  EXPECT_TRUE(refused("tokens", [](auto& call) { call.outputs.completions.tokens.shape[2] = 29; }));
  EXPECT_TRUE(refused("counts", [](auto& call) { call.outputs.completions.counts = {}; }));
  EXPECT_TRUE(refused("minima", [](auto& call) { call.outputs.completions.minima.shape[1] = 1; }));
  EXPECT_TRUE(refused("completions", [](auto& call) { call.hypotheses.tokens.shape[0] = 5; }));
  EXPECT_TRUE(refused("distances", [](auto& call) { call.outputs.distances.shape[0] = 1; }));
  EXPECT_TRUE(refused("workspace", [](auto& call) { call.workspace.size = 1; }));
}

INSTANTIATE_TEST_SUITE_P(Cpu, OracleTest, cpu_oracles(), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, OracleTest, cuda_oracles(), testing::PrintToStringParamName());

class LargeOracleTest : public OracleTest {};

TEST_P(LargeOracleTest, FollowsAHypothesisAlongAVeryLongReference) {
  check_ragged(options(300), 8300, 8250, 0);
}

INSTANTIATE_TEST_SUITE_P(Cuda, LargeOracleTest,
                         testing::Values(Variant{"Wavefront", OracleStrategy::wavefront}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ocd::test
