#include "host/data/text.hpp"

#include "host/data/lines.hpp"
#include "host/data/vocabulary.hpp"
#include "tests/data/fixtures.hpp"

namespace ocd {
namespace {

using namespace std::string_view_literals;
using testing::ElementsAre;
using testing::EndsWith;
using testing::FieldsAre;
using testing::IsEmpty;

TEST(Text, NormalisingComposesAndCollapsesButKeepsCase) {
  EXPECT_EQ(normalize_text(" \tCafe\u0301\u00A0 au\r\nLAIT\u3000"), "Caf\u00E9 au LAIT");
  EXPECT_EQ(normalize_text(" \t "), "");
  EXPECT_EQ(normalize_text({}), "");
}

TEST(Text, CharactersAreComposedCodePoints) {
  EXPECT_THAT(split_characters(" e\u0301\t\u4E09\U0001F600"),
              ElementsAre(" ", "\u00E9", "\t", "\u4E09", "\U0001F600"));
}

TEST(Text, OnlyUtf8IsAccepted) {
  for (const std::string_view bad : {"caf\xE9"sv, "\xC0\xAF"sv, "\xED\xA0\x80"sv, "a\0b\0"sv}) {
    EXPECT_THAT([&] { normalize_text(bad); }, is_refused_with("UTF-8"));
  }
}

using Lines = FolderTest;

TEST_F(Lines, KeepTheirNumbersWhateverTheLineEnds) {
  EXPECT_THAT(read_lines(write("f", "\uFEFFa\r\n \t\r\nb\rc d\n\n\uFEFFe")),
              ElementsAre(FieldsAre("a", EndsWith("f:1")), FieldsAre("b", EndsWith("f:3")),
                          FieldsAre("c d", EndsWith("f:4")), FieldsAre("e", EndsWith("f:6"))));
}

TEST_F(Lines, AnotherEncodingIsRefusedAtItsLine) {
  EXPECT_THAT([&] { read_lines(write("f", "tea\ncaf\xE9\n")); }, is_refused_with("f:2", "UTF-8"));
}

TEST(Vocabulary, IsTheEndTokenThenTheSortedCharacters) {
  const Vocabulary vocabulary = Vocabulary::of_characters({"b e\u0301", "", "ab"});
  EXPECT_THAT(vocabulary.tokens(), ElementsAre("</s>", " ", "a", "b", "\u00E9"));
  EXPECT_THAT(vocabulary.encode("a \u00E9"), ElementsAre(2, 1, 4));
  EXPECT_THAT(vocabulary.encode(""), IsEmpty());
  EXPECT_EQ(vocabulary.decode(std::vector{3, 4, Vocabulary::kEnd, 2}), "b\u00E9");
}

TEST(Vocabulary, TextCannotSpellTheEndToken) {
  const Vocabulary vocabulary = Vocabulary::of_characters({"</s>"});
  EXPECT_THAT(vocabulary.encode("</s>"), ElementsAre(2, 1, 4, 3));
}

TEST(Vocabulary, RefusesUnknownCharactersAndBadTokenLists) {
  EXPECT_THAT([] { Vocabulary({"</s>", "a"}).encode("az"); }, is_refused_with("\"z\""));
  EXPECT_THAT([] { Vocabulary({"a", "</s>", "b"}); }, is_refused_with("end token"));
  EXPECT_THAT([] { Vocabulary({"</s>", "a", "a"}); }, is_refused_with("twice"));
}

}  // namespace
}  // namespace ocd
