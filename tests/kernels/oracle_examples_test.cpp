// The oracle on examples whose answers are known: from the paper, by hand and by brute force.
#include <gtest/gtest.h>

#include <ocd/loss.hpp>
#include <ocd/oracle.hpp>

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "tests/kernels/oracle_checks.hpp"
#include "tests/support/assertions.hpp"

namespace ocd::test {
namespace {

constexpr Token kAscii = 128;
constexpr Token kDollar = '$';

Tokens spell(std::string_view text) {
  return {text.begin(), text.end()};
}

Completion row(std::string_view tokens, int minimum, int end_regret) {
  return {spell(tokens), minimum, end_regret};
}

class OracleExamplesTest : public OracleStrategyTest {
 protected:
  std::vector<Rows> solve(const Pairs& pairs, const OracleLayout& layout = {}) {
    DeviceOracle oracle(device(), options(kAscii, kDollar), pairs, layout);
    oracle.run();
    return oracle.completions().download();
  }

  Rows solve(std::string_view reference, std::string_view hypothesis) {
    return solve({.references = {spell(reference)}, .hypotheses = {spell(hypothesis)}}).front();
  }
};

TEST_P(OracleExamplesTest, GivesThePapersTableForSatrapy) {
  const Rows expected{row("S", 0, 6),    row("U", 0, 5), row("UN", 1, 3), row("UND", 2, 2),
                      row("UNDA", 3, 2), row("Y", 3, 1), row("Y$", 4, 0), row("$", 4, 0)};
  EXPECT_EQ(solve("SUNDAY", "SATRAPY"), expected);
}

TEST_P(OracleExamplesTest, GivesThePapersTableForSaturday) {
  const Rows expected{row("S", 0, 6),   row("U", 0, 5), row("UN", 1, 3),
                      row("UND", 2, 2), row("N", 2, 3), row("ND", 3, 2),
                      row("A", 3, 2),   row("Y", 3, 1), row("$", 3, 0)};
  EXPECT_EQ(solve("SUNDAY", "SATURDAY"), expected);
}

TEST_P(OracleExamplesTest, GivesThePapersTargetsForASentence) {
  std::string targets;
  std::string minima;
  for (const Completion& completion : solve("as_he_talks_his_wife", "as_ee_talks_whose_wife")) {
    targets += std::string(completion.tokens.begin(), completion.tokens.end()) + ' ';
    minima += std::to_string(completion.minimum);
  }
  EXPECT_EQ(targets, "a s _ h he_ _ t a l k s _ h hi i is _ _w w i f e $ ");
  EXPECT_EQ(minima, "00001111111112233444444");
}

TEST_P(OracleExamplesTest, StartsWithTheFirstReferenceTokenAlone) {
  EXPECT_EQ(solve("abc", ""), Rows{row("a", 0, 3)});
}

TEST_P(OracleExamplesTest, EndsAnEmptyReferenceAtEveryStep) {
  EXPECT_EQ(solve("", "xy"), (Rows{row("$", 0, 0), row("$", 1, 0), row("$", 2, 0)}));
  EXPECT_EQ(solve("", ""), Rows{row("$", 0, 0)});
}

TEST_P(OracleExamplesTest, CountsATokenReachedTwiceOnce) {
  EXPECT_EQ(solve("AAB", "XX").back(), row("AB", 2, 1));
}

TEST_P(OracleExamplesTest, IgnoresPaddingThatMatchesTheHypothesis) {
  const std::vector<Rows> rows = solve(
      {.references = {spell("12"), spell("1234")}, .hypotheses = {spell("129"), spell("129")}},
      {.padding = '9'});
  EXPECT_EQ(rows[0].back(), row("$", 1, 0));
  EXPECT_EQ(rows[1].back(), row("34", 1, 1));
}

TEST_P(OracleExamplesTest, FindsTheLastTokenAtTheEdgesOfWarpsAndBlocks) {
  for (const std::size_t length : {31, 32, 33, 63, 64, 65, 1024, 1025}) {
    SCOPED_TRACE(testing::Message() << "length " << length);
    const std::string run(length - 1, 'A');
    const Rows rows = solve(run + 'B', run + 'X');
    EXPECT_EQ(rows[length - 1], row("B", 0, 1));
    EXPECT_EQ(rows[length], row("B$", 1, 0));
  }
}

TEST_P(OracleExamplesTest, GivesTheLossNothingToTrainAfterTheEnd) {
  DeviceOracle oracle(device(), options(kAscii, kDollar),
                      {.references = {spell("AAB"), spell("AB")}, .hypotheses = {spell("XX"), {}}});
  oracle.run();
  const Completions& completions = oracle.arguments().outputs.completions;
  const DeviceArray<float, 3> logits(device(), {3, 2, kAscii}, std::vector<double>(6UL * kAscii));
  const DeviceArray<float, 2> losses(device(), {3, 2});
  device().softmax_kl({}, logits.view(), {completions.tokens, completions.counts},
                      {losses.view(), logits.view()});

  const double one = std::log(kAscii);
  EXPECT_TRUE(within(losses.download(), {one, one, one, 0, one - std::log(2), 0}, 1e-5));
  const std::vector<double> gradient = logits.download();
  EXPECT_NEAR(gradient[4 * kAscii + 'A'], 1.0 / kAscii - 0.5, 1e-6);
  EXPECT_NEAR(gradient[4 * kAscii + 'B'], 1.0 / kAscii - 0.5, 1e-6);
  EXPECT_EQ(std::count(gradient.end() - kAscii, gradient.end(), 0.0), kAscii);
}

TEST_P(OracleExamplesTest, GivesTheSetsAndCostsThatBruteForceFinds) {
  const OracleOptions small = options(4, 2);
  const Pairs pairs = PairMaker(small).ragged(4, 5, 12);
  DeviceOracle oracle(device(), small, pairs);
  oracle.run();
  const Index batch = std::ssize(pairs.references);
  const DeviceArray<float, 3> costs(device(), {batch, oracle.prefixes(), small.vocabulary});
  device().completion_costs(small, oracle.arguments().outputs.completions,
                            costs.view().transposed());

  const std::vector<Rows> rows = oracle.completions().download();
  std::vector<double> expected_costs;
  for (Index pair = 0; pair < batch; ++pair) {
    const Tokens& hypothesis = pairs.hypotheses[pair];
    for (Index length = 0; length <= std::ssize(hypothesis); ++length) {
      const std::vector<int> searched = reference::brute_force_costs(
          pairs.references[pair], {hypothesis.begin(), hypothesis.begin() + length},
          small.vocabulary, small.end_token);
      expected_costs.insert(expected_costs.end(), searched.begin(), searched.end());

      const Completion& completion = rows[pair][length];
      EXPECT_EQ(completion.minimum, std::ranges::min(searched));
      for (Token token = 0; token < small.vocabulary; ++token) {
        EXPECT_EQ(std::ranges::count(completion.tokens, token),
                  searched[token] == completion.minimum ? 1 : 0);
      }
    }
    expected_costs.resize((pair + 1) * oracle.prefixes() * small.vocabulary);
  }
  EXPECT_TRUE(identical(costs.download(), expected_costs));
}

INSTANTIATE_TEST_SUITE_P(Cpu, OracleExamplesTest, cpu_oracles(), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, OracleExamplesTest, cuda_oracles(),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ocd::test
