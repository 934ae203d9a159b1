#include "host/scoring/alignment.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <random>
#include <utility>

#include "host/scoring/error_rate.hpp"
#include "host/scoring/trn.hpp"

namespace ocd {
namespace {

constexpr AlignmentOptions kAsSclite{.costs = Costs::sclite};

Alignment align_markup(std::string_view reference, std::string_view hypothesis,
                       const AlignmentOptions& options) {
  return align(parse_trn_markup(reference), parse_trn_markup(hypothesis), options);
}

std::string marks_of(std::string_view reference, std::string_view hypothesis,
                     const AlignmentOptions& options = {}) {
  std::string marks;
  for (const AlignedPair& pair : align_markup(reference, hypothesis, options)) {
    marks += static_cast<char>(pair.edit);
  }
  return marks;
}

/// Markup over one-letter words, and each of its readings as a string of those letters.
struct Ambiguous {
  std::string markup;
  std::vector<std::string> readings = {""};
};

Ambiguous draw_ambiguous(std::mt19937& engine, int depth) {
  Ambiguous drawn;
  for (int items = 1 + engine() % (depth + 1); items > 0; --items) {
    const std::string letter(1, "abc@"[engine() % 4]);
    Ambiguous item{letter, {letter == "@" ? "" : letter}};
    if (depth > 0 && engine() % 3 == 0) {
      const Ambiguous other = draw_ambiguous(engine, depth - 1);
      item.markup = "{ " + other.markup + "/ " + letter + " }";
      item.readings.insert(item.readings.end(), other.readings.begin(), other.readings.end());
    }
    drawn.markup += item.markup + ' ';
    for (const std::string& start : std::exchange(drawn.readings, {})) {
      for (const std::string& rest : item.readings) {
        drawn.readings.push_back(start + rest);
      }
    }
  }
  return drawn;
}

/// Tries every alignment.
int least_cost(std::string_view reference, std::string_view hypothesis, int gap, int substitution) {
  if (reference.empty() || hypothesis.empty()) {
    return gap * static_cast<int>(reference.size() + hypothesis.size());
  }
  return std::min({least_cost(reference.substr(1), hypothesis.substr(1), gap, substitution) +
                       (reference[0] == hypothesis[0] ? 0 : substitution),
                   least_cost(reference.substr(1), hypothesis, gap, substitution) + gap,
                   least_cost(reference, hypothesis.substr(1), gap, substitution) + gap});
}

void expect_cheapest_readings(const Ambiguous& reference, const Ambiguous& hypothesis, Costs costs,
                              int gap, int substitution) {
  SCOPED_TRACE(reference.markup + "| " + hypothesis.markup);
  int least = std::numeric_limits<int>::max();
  for (const std::string& said : reference.readings) {
    for (const std::string& heard : hypothesis.readings) {
      least = std::min(least, least_cost(said, heard, gap, substitution));
    }
  }
  const Alignment alignment = align_markup(reference.markup, hypothesis.markup, {costs});
  std::string said;
  std::string heard;
  for (const AlignedPair& pair : alignment) {
    EXPECT_EQ(pair.edit == Edit::correct, pair.reference == pair.hypothesis);
    said += pair.reference;
    heard += pair.hypothesis;
  }
  EXPECT_THAT(reference.readings, testing::Contains(said));
  EXPECT_THAT(hypothesis.readings, testing::Contains(heard));
  const EditCounts counts = rates_of(alignment).words;
  EXPECT_EQ(gap * (counts.deletions + counts.insertions) + substitution * counts.substitutions,
            least);
}

TEST(Alignment, IsTheCheapestOfAnyReadings) {
  std::mt19937 engine(1);
  for (int trial = 0; trial < 500; ++trial) {
    const Ambiguous reference = draw_ambiguous(engine, 2);
    const Ambiguous hypothesis = draw_ambiguous(engine, 2);
    expect_cheapest_readings(reference, hypothesis, Costs::unit, 1, 1);
    expect_cheapest_readings(reference, hypothesis, Costs::sclite, 3, 4);
  }
}

TEST(Alignment, CostsChangeTheCounts) {
  EXPECT_EQ(marks_of("a b c d e", "x y z a b"), "SSSSS");
  EXPECT_EQ(marks_of("a b c d e", "x y z a b", kAsSclite), "IIICCDDD");
}

TEST(Alignment, TiesFallAsInSclite) {
  EXPECT_EQ(marks_of("a b", "x", kAsSclite), "DS");
  EXPECT_EQ(marks_of("a", "x y", kAsSclite), "IS");
  EXPECT_EQ(marks_of("a b", "b a", kAsSclite), "DCI");
  EXPECT_EQ(marks_of("a b c", "x y a", kAsSclite), "SSS");
  EXPECT_EQ(align_markup("{ a / b }", "x", kAsSclite), (Alignment{{Edit::substitution, "a", "x"}}));
  EXPECT_EQ(marks_of("{ @ / a }", "{ @ / a }", kAsSclite), "C");
}

TEST(Alignment, OnlyScliteIgnoresCaseAndOnlyInAscii) {
  EXPECT_EQ(marks_of("Ab \u00C9", "aB \u00E9"), "SS");
  EXPECT_EQ(marks_of("Ab \u00C9", "aB \u00E9", kAsSclite), "CS");
}

TEST(Alignment, ParenthesesMakeAWordOptionalOnRequest) {
  EXPECT_EQ(marks_of("a (uh) b (um)", "a b um"), "CDCS");
  for (const Costs costs : {Costs::unit, Costs::sclite}) {
    const ErrorRates rates = rates_of(align_markup("a (uh) b (um)", "a b um", {costs, true}));
    EXPECT_EQ(rates.words, (EditCounts{.reference_length = 4}));
    EXPECT_EQ(rates.characters, (EditCounts{.reference_length = 6}));
  }
}

TEST(Alignment, AlternativesMaySpanBlocksOfRows) {
  std::string many;
  for (int word = 0; word < 300; ++word) {
    many += 'w' + std::to_string(word) + ' ';
  }
  EXPECT_EQ(marks_of("a { b / " + many + "} c", "a b c"), "CCC");
  EXPECT_EQ(marks_of("a { " + many + "/ b } c", "a b x"), "CCS");
  EXPECT_EQ(marks_of("a { b / " + many + "}", many), 'D' + std::string(300, 'C'));
}

TEST(Alignment, LongTextsGiveTheCountsOfTheBand) {
  std::mt19937 engine(2);
  for (int trial = 0; trial < 10; ++trial) {
    std::string reference;
    for (int word = 0; word < 300; ++word) {
      reference += "abcdef"[engine() % 6];
    }
    // A rotation puts the best alignment far from the diagonal.
    std::string hypothesis = reference.substr(engine() % 20);
    std::ranges::rotate(hypothesis, hypothesis.begin() + 10 * trial);
    for (int error = 0; error < 30; ++error) {
      hypothesis.replace(engine() % hypothesis.size(), engine() % 2, engine() % 3, 'a');
    }
    ErrorRates rates;
    rates.add(join_words(split_characters(reference)), join_words(split_characters(hypothesis)));
    EXPECT_EQ(rates.words, count_edits(code_points(reference), code_points(hypothesis))) << trial;
  }
}

}  // namespace
}  // namespace ocd
