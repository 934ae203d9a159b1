#include "host/scoring/report.hpp"

#include <nlohmann/json.hpp>

#include "tests/data/fixtures.hpp"

namespace ocd {
namespace {

class Report : public FolderTest {
 protected:
  std::string report(std::string_view references, std::string_view hypotheses,
                     ReportOptions options) const {
    options.references = write("ref", references);
    options.hypotheses = write("hyp", hypotheses);
    return score_report(options);
  }
};

TEST_F(Report, AlignmentsLineUpInATerminal) {
  EXPECT_THAT(
      report("u \u4E09\u56DB caf\u00E9 q\u0301 so end\nv", "u x caf\u00E9 no q\u0301 end\nv",
             {.alignments = true}),
      testing::StartsWith(
          "u: WER 60.00% (3 errors in 5 words: 1 substitution, 1 deletion, 1 insertion)\n"
          "REF: \u4E09\u56DB caf\u00E9 ** q\u0301 so end\n"
          "HYP: x    caf\u00E9 no q\u0301 ** end\n"
          "     S         I    D\n\n"
          "v: WER undefined (0 errors in 0 words: 0 substitutions, 0 deletions, 0 insertions)\n"
          "REF:\nHYP:\n\nWER 60.00%"));
}

TEST_F(Report, SpeakersAreRowsOfTotals) {
  EXPECT_THAT(
      report("b-1 a\nb-2 b c d\na-1", "b-1 x\nb-2 b c d\na-1 y", {.speakers = true}),
      testing::StartsWith(
          "Speaker Utterances      Words        Sub        Del        Ins        WER        CER\n"
          "a                1          0          0          0          1  undefined  undefined\n"
          "b                2          4          1          0          0     25.00%     16.67%\n"
          "\nWER 50.00%"));
}

TEST_F(Report, PartsSumToTheSummary) {
  for (const auto& [costs, errors] : {std::pair(Costs::unit, 7), std::pair(Costs::sclite, 8)}) {
    const auto json = nlohmann::json::parse(
        report("a b c d e (s-1)\n{ f / g h } i (s-2)\n(t-1)", "s-1 x y z a b\ns-2 g h\nt-1 j",
               {.alignment = {costs}, .alignments = true, .speakers = true, .json = true}));
    EXPECT_EQ(json.at("wer"), errors / 8.0);
    EXPECT_EQ(json.at("alignments").at(2).at("words"),
              nlohmann::json::parse(R"([{"edit": "I", "reference": null, "hypothesis": "j"}])"));
    for (const char* part : {"alignments", "speakers"}) {
      for (const char* key : {"substitutions", "deletions", "insertions", "reference_words"}) {
        int sum = 0;
        for (const nlohmann::json& row : json.at(part)) {
          sum += row.at(key).get<int>();
        }
        EXPECT_EQ(json.at(key), sum) << part << ' ' << key;
      }
    }
  }
}

TEST_F(Report, SystemsArePairedById) {
  ReportOptions options{.against = write("other", "v c y\nu a x"), .bootstrap = {.resamples = 199}};
  EXPECT_THAT(report("u a b\nv c d", "u a b\nv c d", options),
              testing::HasSubstr(
                  "WER difference -50.00 points (95% interval -50.00 to -50.00), p = 0.01\n"));
  options.json = true;
  const auto json = nlohmann::json::parse(report("u a b\nv c d", "u a b\nv c d", options));
  EXPECT_EQ(json.at("against").at("wer"), 0.5);
  EXPECT_EQ(json.at("against").at("bootstrap").at("cer").at("difference"), -1.0 / 3);
}

/// Utterances of ten one-character words, the first `wrong` of them with one error each.
std::vector<ErrorRates> system_with_errors(int utterances, int wrong) {
  std::vector<ErrorRates> rates;
  for (int i = 0; i < utterances; ++i) {
    const EditCounts counts{.substitutions = i < wrong ? 1 : 0, .reference_length = 10};
    rates.push_back({counts, counts});
  }
  return rates;
}

// The systems differ on 3 of 20 utterances, so a resample holds Binomial(20, 0.15) of those. That
// is 0 with probability 0.0388, at most 5 with 0.933, and at most 6 with 0.978.
TEST(Bootstrap, FollowsTheExactDistribution) {
  const RateDifference words =
      paired_bootstrap(system_with_errors(20, 13), system_with_errors(20, 10), {20000}).words;
  EXPECT_NEAR(words.observed, 3.0 / 200, 1e-12);
  EXPECT_EQ(words.low, 0);
  EXPECT_NEAR(words.high, 6.0 / 200, 1e-12);
  EXPECT_NEAR(words.p_value, 2 * 0.0388, 0.008);
}

TEST(Bootstrap, DependsOnTheSeedAndMirrorsWithTheSystems) {
  const auto worse = system_with_errors(20, 12);
  const auto better = system_with_errors(20, 10);
  const RateDifference words = paired_bootstrap(worse, better, {999, 1}).words;
  // Philox4x32-10 leaves both differing utterances out of 116 resamples, on any machine.
  EXPECT_DOUBLE_EQ(words.p_value, 2 * (116 + 1) / 1000.0);
  EXPECT_NE(paired_bootstrap(worse, better, {999, 2}).words, words);
  EXPECT_EQ(paired_bootstrap(better, worse, {999, 1}).words,
            (RateDifference{-words.observed, -words.high, -words.low, words.p_value}));
  EXPECT_EQ(paired_bootstrap(worse, worse, {999, 1}).words, (RateDifference{.p_value = 1}));
}

TEST(Bootstrap, NeedsTwoReferencesAndRedrawsWhenItGetsNone) {
  auto rates = system_with_errors(2, 1);
  rates.resize(20);
  EXPECT_EQ(paired_bootstrap(rates, rates, {999}).words, (RateDifference{.p_value = 1}));
  rates.front() = {};
  EXPECT_THAT([&] { paired_bootstrap(rates, rates); }, is_refused_with("at least 2", "found 1"));
  EXPECT_THROW(paired_bootstrap(rates, {}), std::invalid_argument);
}

}  // namespace
}  // namespace ocd
