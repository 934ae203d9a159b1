#include "host/scoring/transcripts.hpp"

#include <array>
#include <random>
#include <utility>

#include "tests/data/fixtures.hpp"

namespace ocd {
namespace {

using testing::ElementsAre;

auto is_pair(const std::string& id, std::string_view reference, std::string_view hypothesis) {
  return testing::FieldsAre(id, plain_words(reference), plain_words(hypothesis), "");
}

class Transcripts : public FolderTest {
 protected:
  std::vector<TranscriptPair> read(std::string_view references, std::string_view hypotheses,
                                   const char* hypothesis_name = "hyp") const {
    return read_transcript_pairs(write("ref", references), write(hypothesis_name, hypotheses));
  }
};

TEST_F(Transcripts, EveryFormatIsMatchedById) {
  for (const auto& [name, hypotheses] : std::vector<std::pair<const char*, const char*>>{
           {"hyp.txt", "b\na one (two)\n"},
           {"hyp.txt", "\uFEFFb\t\r\n\r\n  a\tone  (two) \r\n"},
           {"hyp.TRN", ";; a comment\n(b)\none (two) (a)\n"},
           {"hyp", " (b)\r\none (two)\t( a ) \r\n"},
           {"hyp", R"json({"id": "b", "text": ""}
                          {"audio_filepath": "wav/a.wav", "text": "one (two)"})json"}}) {
    EXPECT_THAT(read("a one\nb three\n", hypotheses, name),
                ElementsAre(is_pair("a", "one", "one (two)"), is_pair("b", "three", "")))
        << hypotheses;
  }
}

TEST_F(Transcripts, PredictedTextIsTheHypothesis) {
  const char* manifest = R"({"audio_filepath": "a.wav", "text": "one", "pred_text": "won"})";
  EXPECT_THAT(read(manifest, manifest), ElementsAre(is_pair("a", "one", "won")));
}

TEST_F(Transcripts, OnlyTrnHasMarkup) {
  EXPECT_THAT(read("** a note\nx;tag y\\;z* and/or } (a)", "a { x;tag / @ }"),
              ElementsAre(is_pair("a", "x y;z and/or }", "{ x;tag / @ }")));
}

TEST_F(Transcripts, LinesAreWrittenInEitherFormat) {
  EXPECT_EQ(transcript_line(TranscriptFormat::plain, "a", " x\ny "), "a x y\n");
  EXPECT_EQ(transcript_line(TranscriptFormat::plain, "a", ""), "a\n");
  EXPECT_EQ(transcript_line(TranscriptFormat::trn, "a", ""), "(a)\n");
  EXPECT_EQ(transcript_line(TranscriptFormat::trn, "a(1)", "x; {y}"),
            "x\\; \\173y} (a\\0501\\051)\n");
  EXPECT_THAT([] { transcript_line(TranscriptFormat::trn, "a b", "x"); },
              is_refused_with("one word"));
}

TEST_F(Transcripts, WrittenLinesReadBackTheSame) {
  constexpr std::array kPieces = {"a", "\u00E9", "173", "(",  ")",      "{", "}", "/",
                                  "@", ";",      "*",   "\\", "\uFEFF", " ", " "};
  std::mt19937 engine(1);
  const auto draw = [&](std::size_t pieces, std::size_t choices) {
    std::string text;
    for (; pieces > 0; --pieces) {
      text += kPieces[engine() % choices];
    }
    return text;
  };
  for (int trial = 0; trial < 500; ++trial) {
    const std::string id = 'u' + draw(3, kPieces.size() - 2);
    const std::string text = draw(engine() % 8, kPieces.size());
    const std::string trn = transcript_line(TranscriptFormat::trn, id, text);
    const std::string plain = transcript_line(TranscriptFormat::plain, id, text);
    const auto references = write(message("trn", trial), trn);
    for (const auto& hypotheses : {references, write(message("plain", trial), plain)}) {
      ASSERT_THAT(read_transcript_pairs(references, hypotheses),
                  ElementsAre(is_pair(id, text, text)))
          << trn << plain;
    }
  }
}

TEST_F(Transcripts, SpeakersComeFromTheListTheManifestOrTheId) {
  const auto pairs = read(R"({"id": "a-1", "text": "", "speaker": "theo"}
                             {"id": "b_c-d-2", "text": ""}
                             {"id": "e_f_3", "text": ""})",
                          "a-1\nb_c-d-2\ne_f_3");
  EXPECT_THAT(speakers_of(pairs, {}), ElementsAre("theo", "b_c", "e"));
  EXPECT_THAT(speakers_of(pairs, write("list", "\uFEFFe_f_3\tz\r\n\r\nunused w\na-1 x\nb_c-d-2 y")),
              ElementsAre("x", "y", "z"));
  EXPECT_THAT([&] { speakers_of(pairs, write("list", "a-1 x")); }, is_refused_with("b_c-d-2"));
  EXPECT_THAT([&] { speakers_of(pairs, write("list", "x a b")); }, is_refused_with("list:1: "));
  EXPECT_THAT([&] { speakers_of(read("a", "a"), {}); }, is_refused_with("--utt2spk"));
}

TEST_F(Transcripts, IdsMustMatchOneToOne) {
  EXPECT_THAT([&] { read("a x\nb y\nc z", "a x"); },
              is_refused_with("ref:2: ", "\"b\"", "2 of the 3"));
  EXPECT_THAT([&] { read("a x", "a x\nb y"); }, is_refused_with("hyp:2: ", "\"b\" is not in"));
  EXPECT_THAT([&] { read("a x", "a x\na y"); }, is_refused_with("hyp:2: ", "already", "hyp:1"));
}

TEST_F(Transcripts, MalformedFilesAreRefused) {
  EXPECT_THAT([&] { read("a x", ""); }, is_refused_with("hyp", "no transcripts"));
  EXPECT_THAT([&] { read("a x", "x (a)\ny", "h.trn"); }, is_refused_with("h.trn:2: ", "its id"));
  EXPECT_THAT([&] { read("{ x / y (a)", "a x"); }, is_refused_with("ref:1: ", "closing brace"));
  EXPECT_THAT([&] { read("{ x / } (a)", "a x"); }, is_refused_with("ref:1: ", "write @"));
  EXPECT_THAT([&] { read("x{y} (a)", "a x"); }, is_refused_with("ref:1: ", "inside a word"));
  EXPECT_THAT([&] { read("a x", R"({"id": "a"})"); }, is_refused_with("hyp:1: ", "text"));
  EXPECT_THAT([&] { read("a x", "[\n{}\n]"); }, is_refused_with("hyp:1: ", "one JSON object"));
}

}  // namespace
}  // namespace ocd
