#include "host/scoring/error_rate.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

namespace ocd {
namespace {

using testing::HasSubstr;

/// Tries every alignment.
EditCounts brute_force(std::u32string_view reference, std::u32string_view hypothesis) {
  if (reference.empty() || hypothesis.empty()) {
    return {0, std::ssize(reference), std::ssize(hypothesis), std::ssize(reference)};
  }
  EditCounts paired = brute_force(reference.substr(1), hypothesis.substr(1));
  EditCounts deleted = brute_force(reference.substr(1), hypothesis);
  EditCounts inserted = brute_force(reference, hypothesis.substr(1));
  paired += {reference[0] == hypothesis[0] ? 0 : 1, 0, 0, 1};
  deleted += {0, 1, 0, 1};
  inserted += {0, 0, 1, 0};
  return std::ranges::min({paired, deleted, inserted}, {}, [](const EditCounts& counts) {
    return std::pair(counts.errors(), counts.substitutions);
  });
}

TEST(ErrorRate, CountsAgreeWithBruteForce) {
  std::mt19937 engine(1);
  const auto draw = [&] {
    std::u32string symbols(engine() % 7, 0);
    std::ranges::generate(symbols, [&] { return engine() % 3; });
    return symbols;
  };
  for (int trial = 0; trial < 500; ++trial) {
    const std::u32string reference = draw();
    const std::u32string hypothesis = draw();
    ASSERT_EQ(count_edits(reference, hypothesis), brute_force(reference, hypothesis)) << trial;
  }
}

TEST(ErrorRate, AnHourOfCharactersNeedsNoFullTable) {
  std::u32string reference(60000, 0);
  std::iota(reference.begin(), reference.end(), 1);
  std::u32string hypothesis = reference;
  hypothesis.insert(50000, 40, U'\0').replace(30000, 7, 7, U'\0').erase(100, 50);
  EXPECT_EQ(count_edits(reference, hypothesis), (EditCounts{7, 50, 40, 60000}));
}

TEST(ErrorRate, CostsAreUnit) {
  ErrorRates rates;
  rates.add("a b c d e", "x y z a b");
  EXPECT_EQ(rates.words, (EditCounts{.substitutions = 5, .reference_length = 5}));
}

TEST(ErrorRate, IsOfTotalsAndNotAMeanOfRates) {
  ErrorRates rates;
  rates.add("a", "x");
  rates.add("b c d", "b c d");
  EXPECT_EQ(rates.words.rate(), 0.25);
  EXPECT_EQ(rates.characters.rate(), 1.0 / 6);
}

TEST(ErrorRate, EmptyReferenceStillCountsInsertions) {
  ErrorRates rates;
  rates.add("", "x");
  rates.add("a b", "");
  EXPECT_EQ(to_json(rates), (nlohmann::json{{"wer", 1.5},
                                            {"cer", 4.0 / 3},
                                            {"substitutions", 0},
                                            {"deletions", 2},
                                            {"insertions", 1},
                                            {"reference_words", 2}}));
  EXPECT_EQ(summary(rates),
            "WER 150.00% (3 errors in 2 words: 0 substitutions, 2 deletions, 1 insertion)\n"
            "CER 133.33% (4 errors in 3 characters: 0 substitutions, 3 deletions, 1 insertion)\n");
}

TEST(ErrorRate, NoReferenceGivesCountsAndNoRate) {
  ErrorRates rates;
  rates.add("", "x y");
  EXPECT_TRUE(to_json(rates).at("wer").is_null());
  EXPECT_EQ(to_json(rates).at("insertions"), 2);
  EXPECT_THAT(summary(rates), HasSubstr("WER undefined (2 errors in 0 words"));
}

TEST(ErrorRate, ComparesComposedCharactersAndIgnoresSpacing) {
  ErrorRates rates;
  rates.add("caf\u00E9 \u4E09", " cafe\u0301 \t\u56DB ");
  EXPECT_EQ(rates.words, (EditCounts{.substitutions = 1, .reference_length = 2}));
  EXPECT_EQ(rates.characters, (EditCounts{.substitutions = 1, .reference_length = 6}));
}

}  // namespace
}  // namespace ocd
