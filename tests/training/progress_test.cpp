#include "host/training/progress.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

namespace ocd::test {
namespace {

using testing::EndsWith;
using testing::MatchesRegex;

constexpr const char* kErase = "\r\x1b[K";

/// What a run of 200 steps prints by step 50.
std::string output_with(int columns, const std::string& reference = "one two") {
  std::ostringstream out;
  {
    Progress progress(out, columns);
    progress.activity("Reading audio", 3, 10);
    progress.begin(0, 200);
    progress.report(TrainingReport{50, 1.25, 0.001, 2, 1.5, 0.25, 1.75, 320});
    Evaluation evaluation{.utterances = 1, .capped = 1};
    evaluation.rates.add(reference, "one too");
    progress.report(ValidationReport{50, evaluation, true, reference, "one too"});
    progress.step(50);
  }
  return out.str();
}

const std::string kValidation =
    "step 50/200  valid WER 50.00%  CER 14.29%  1 cut off  (best)\n"
    "    said:  one two\n"
    "    heard: one too\n";

TEST(Progress, APipeGetsPlainLines) {
  const std::string output = output_with(0);
  const std::size_t end = output.find('\n');
  EXPECT_THAT(output.substr(0, end),
              MatchesRegex("step 50/200  loss 1.2500  length 1.50  capped 25%  set 1.75  "
                           "320 utt/s  0:[0-9]{2} left"));
  EXPECT_EQ(output.substr(end + 1), kValidation);
}

TEST(Progress, ATerminalGetsAStatusLineThatIsErasedAtTheEnd) {
  const std::string output = output_with(120);
  const std::string before = message(kErase, "Reading audio 3/10", kErase, kValidation, kErase);
  ASSERT_THAT(output, testing::StartsWith(before));
  EXPECT_THAT(output.substr(before.size()), testing::ContainsRegex("^25% 0:[0-9]{2} left"));
  EXPECT_THAT(output, EndsWith(message(
                          "  WER 50.00%  loss 1.2500  length 1.50  capped 25%  set 1.75", kErase)));
}

TEST(Progress, TheStatusLineNeverWraps) {
  const std::string output = output_with(20);
  const std::string status = output.substr(output.rfind('\n') + 1);
  EXPECT_EQ(status.size(), 19 + 2 * std::string_view(kErase).size());
}

TEST(Progress, WithNoReferenceWordsItGivesCounts) {
  EXPECT_THAT(output_with(0, ""), testing::HasSubstr("valid WER 2 errors  CER 7 errors"));
}

}  // namespace
}  // namespace ocd::test
