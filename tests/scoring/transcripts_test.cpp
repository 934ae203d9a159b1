#include "host/scoring/transcripts.hpp"

#include <utility>

#include "tests/data/fixtures.hpp"

namespace ocd {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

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
                ElementsAre(FieldsAre("a", "one", "one (two)"), FieldsAre("b", "three", "")))
        << hypotheses;
  }
}

TEST_F(Transcripts, PredictedTextIsTheHypothesis) {
  const char* manifest = R"({"audio_filepath": "a.wav", "text": "one", "pred_text": "won"})";
  EXPECT_THAT(read(manifest, manifest), ElementsAre(FieldsAre("a", "one", "won")));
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
  EXPECT_THAT([&] { read("{ x / y } (a)", "a x"); }, is_refused_with("ref:1: ", "alternatives"));
  EXPECT_THAT([&] { read("a x", R"({"id": "a"})"); }, is_refused_with("hyp:1: ", "text"));
  EXPECT_THAT([&] { read("a x", "[\n{}\n]"); }, is_refused_with("hyp:1: ", "one JSON object"));
}

}  // namespace
}  // namespace ocd
