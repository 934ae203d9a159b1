#include "host/data/manifest.hpp"

#include <algorithm>
#include <utility>

#include "tests/data/fixtures.hpp"

namespace ocd {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using Manifest = FolderTest;

std::vector<std::string> ids_of(const std::vector<Utterance>& utterances) {
  std::vector<std::string> ids(utterances.size());
  std::ranges::transform(utterances, ids.begin(), &Utterance::id);
  return ids;
}

TEST_F(Manifest, ReadsEveryKey) {
  const auto utterances = read_manifest(write(
      "data/m.jsonl",
      "\uFEFF"
      R"({"audio_filepath": "wav/a.wav", "text": " One\t two ", "offset": 1, "duration": "2.5",)"
      R"( "id": "x", "speaker": 19, "lang": "en"})"
      "\r\n\r\n"
      R"({"audio_filepath": "/b.flac", "text": null, "duration": 0})"));
  ASSERT_THAT(ids_of(utterances), ElementsAre("x", "b"));
  EXPECT_EQ(utterances[0].audio, path("data/wav/a.wav"));
  EXPECT_EQ(utterances[0].text, "One two");
  EXPECT_EQ(utterances[0].offset, 1);
  EXPECT_EQ(utterances[0].duration, 2.5);
  EXPECT_EQ(utterances[0].speaker, "19");
  EXPECT_EQ(utterances[1].audio, "/b.flac");
  EXPECT_EQ(utterances[1].text, std::nullopt);
  EXPECT_EQ(utterances[1].duration, std::nullopt);
  EXPECT_THAT(utterances[1].origin, EndsWith("m.jsonl:3"));
}

TEST_F(Manifest, FeaturesStandInForMissingAudio) {
  const auto utterances = read_manifest(write("data/m.jsonl", R"(
      {"feature_filepath": "a.ark:17[0:9]"}
      {"feature_filepath": "b.pt", "audio_filepath": "b.wav"})"));
  EXPECT_EQ(utterances.at(0).features, path("data/a.ark:17[0:9]"));
  EXPECT_EQ(utterances.at(0).audio, "");
  EXPECT_EQ(utterances.at(1).features, "");
  EXPECT_EQ(utterances.at(1).audio, path("data/b.wav"));
}

TEST_F(Manifest, DefaultIdsAreUnique) {
  const auto file = write("m.jsonl", R"(
      {"audio_filepath": "wav/my talk.wav"}
      {"audio_filepath": "wav/my talk.wav", "offset": 1.5}
      {"audio_filepath": "ann/1.wav"}
      {"audio_filepath": "bob/1.wav"}
      {"audio_filepath": "bob/1.wav"}
      {"audio_filepath": "a.wav"}
      {"audio_filepath": "b.wav", "id": "a"})");
  EXPECT_THAT(ids_of(read_manifest(file)), ElementsAre("my_talk", "my_talk@1500", "ann/1.wav",
                                                       "bob/1.wav", "bob/1.wav#2", "a#2", "a"));
}

TEST_F(Manifest, BadRowIsNamedWithItsCause) {
  const std::string first = R"({"audio_filepath": "a.wav", "id": "a"})";
  for (const auto& [row, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"({"audio_filepath": "b.wav")", "one JSON object"},
           {R"(["b.wav"])", "array"},
           {R"({"id": "b", "audio": "b.wav"})", "audio_filepath"},
           {R"({"audio_filepath": "b.wav", "text": 7})", "\"text\" must be a string"},
           {R"({"audio_filepath": "b.wav", "duration": "1,5"})", "\"duration\" must be a number"},
           {R"({"audio_filepath": "b.wav", "duration": 1e999})", "overflow"},
           {R"({"audio_filepath": "b.wav", "offset": -1})", "\"offset\""},
           {R"({"audio_filepath": "b.wav", "id": "b\tc"})", "white space"},
           {first, "already used"}}) {
    const auto file = write("m.jsonl", message(first, '\n', row));
    EXPECT_THAT([&] { read_manifest(file); }, is_refused_with("m.jsonl:2: ", cause));
  }
  EXPECT_THAT([&] { read_manifest(write("m.jsonl", "\n")); }, is_refused_with("m.jsonl", "empty"));
}

TEST_F(Manifest, EmptyTextIsATranscriptButNoTextIsNot) {
  const auto utterances = read_manifest(write("m.jsonl", R"({"audio_filepath": "a.wav", "text": ""}
                                                            {"audio_filepath": "b.wav"})"));
  EXPECT_THAT([&] { require_transcripts(utterances); }, is_refused_with("m.jsonl:2: ", "text"));
}

TEST_F(Manifest, MixesWithAudioFilesInOrder) {
  const auto manifest = write("M.JSONL", R"({"audio_filepath": "b.wav"})");
  const auto utterances = read_utterances({"x/a.WAV", manifest, "c.flac", "y/a.wav"});
  ASSERT_THAT(ids_of(utterances), ElementsAre("x/a.WAV", "b", "c", "y/a.wav"));
  EXPECT_EQ(utterances[1].audio, path("b.wav"));
  EXPECT_EQ(utterances[2].audio, "c.flac");
}

TEST_F(Manifest, WhatIsWrittenIsReadBack) {
  write_manifest(path("m.jsonl"), {{"x", "wav/a.wav", "\"caf\u00E9\"", 0.1, 1.0 / 3, "ann"}});
  const Utterance read = read_manifest(path("m.jsonl")).at(0);
  EXPECT_EQ(read.id, "x");
  EXPECT_EQ(read.audio, path("wav/a.wav"));
  EXPECT_EQ(read.text, "\"caf\u00E9\"");
  EXPECT_EQ(read.offset, 0.1);
  EXPECT_EQ(read.duration, 1.0 / 3);
  EXPECT_EQ(read.speaker, "ann");
}

}  // namespace
}  // namespace ocd
