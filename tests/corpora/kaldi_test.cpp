// Kaldi's archives and data directories, and WSJ.
#include <array>
#include <limits>

#include "host/common/files.hpp"
#include "host/data/audio.hpp"
#include "host/data/kaldi_archive.hpp"
#include "tests/corpora/fixtures.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

template <class Value>
std::string bytes_of(const std::vector<Value>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)};
}

std::string plain_header(const char* type, std::int32_t rows, std::int32_t columns) {
  return message('\0', 'B', type, " \4", bytes_of<std::int32_t>({rows}), '\4',
                 bytes_of<std::int32_t>({columns}));
}

std::string compressed_header(const char* type, float minimum, float span, std::int32_t rows,
                              std::int32_t columns) {
  return message('\0', 'B', type, ' ', bytes_of<float>({minimum, span}),
                 bytes_of<std::int32_t>({rows, columns}));
}

class KaldiArchive : public FolderTest {
 protected:
  KaldiMatrix read(const std::string& matrix, const std::string& range = "") const {
    return read_kaldi_matrix(write("a:b.ark", "id " + matrix).string() + ":3" + range);
  }
};

TEST_F(KaldiArchive, EveryEncodingGivesTheSameMatrixAndSlices) {
  for (const std::string& matrix : {
           std::string(" [\n  1 2 3 \r\n  4 5e0 6 ]\nnext [ 7 ]\n"),
           plain_header("FM", 2, 3) + bytes_of<float>({1, 2, 3, 4, 5, 6}),
           plain_header("DM", 2, 3) + bytes_of<double>({1, 2, 3, 4, 5, 6}),
           compressed_header("CM2", -1, 65535, 2, 3) + bytes_of<std::uint16_t>({2, 3, 4, 5, 6, 7}),
           compressed_header("CM3", 1, 127.5, 2, 3) + bytes_of<std::uint8_t>({0, 2, 4, 6, 8, 10}),
           compressed_header("CM", 0, 65535, 2, 3) +
               bytes_of<std::uint16_t>({1, 4, 8, 9, 0, 2, 5, 9, 0, 1, 3, 6}) +
               bytes_of<std::uint8_t>({0, 64, 64, 192, 192, 255}),
       }) {
    EXPECT_THAT(read(matrix), FieldsAre(2, 3, ElementsAre(1, 2, 3, 4, 5, 6)));
    EXPECT_THAT(read(matrix, "[1:3]"), FieldsAre(1, 3, ElementsAre(4, 5, 6)));
    EXPECT_THAT(read(matrix, "[:,1:2]"), FieldsAre(2, 2, ElementsAre(2, 3, 5, 6)));
    EXPECT_THAT(read(matrix, "[1:1,0:0]"), FieldsAre(1, 1, ElementsAre(4)));
    EXPECT_THAT([&] { read(matrix.substr(0, 19)); }, is_refused_with("a:b.ark:3"));
  }
}

TEST_F(KaldiArchive, BytesLieOnLinesBetweenQuantiles) {
  const std::string matrix = compressed_header("CM", 0, 65535, 3, 1) +
                             bytes_of<std::uint16_t>({0, 10, 30, 93}) +
                             bytes_of<std::uint8_t>({32, 96, 213});
  EXPECT_THAT(read(matrix).values, ElementsAre(5, 15, testing::FloatEq(51)));
}

TEST_F(KaldiArchive, DamageIsNamedBeforeAnythingIsAllocated) {
  constexpr std::int32_t kHuge = std::numeric_limits<std::int32_t>::max();
  for (const auto& [matrix, cause] : std::vector<std::pair<std::string, std::string>>{
           {plain_header("DM", kHuge, kHuge), "damaged or cut short"},
           {plain_header("FM", -1, 2), "-1 rows"},
           {compressed_header("CM", 0, 1, 0, kHuge), "damaged or cut short"},
           {plain_header("FV", 1, 1), "type FM"},
           {"[ 1 2\n 3 ]", "row 1 has 1 columns"},
           {"[ 1,5 ]", "\"1,5\""},
           {"[ nan ]", "not finite"},
           {"id [ 1 ]", "offset"},
           {"", "ends at byte 3"}}) {
    EXPECT_THAT([&] { read(matrix); }, is_refused_with(cause));
  }
  for (const char* range : {"[1:1]", "[0:4]", "[0]", "[-1:0]", "[:,1:0]", "[a:b]"}) {
    EXPECT_THAT([&] { read("[ 1 2 ]", range); }, is_refused_with(range, "range"));
  }
}

TEST_F(KaldiArchive, PathIsTheLocationWithoutOffsetOrRange) {
  for (const char* location : {"x[1]:y.ark", "x[1]:y.ark:17", "x[1]:y.ark:17[0:1,:]"}) {
    EXPECT_EQ(kaldi_archive_path(location), "x[1]:y.ark");
  }
}

class Kaldi : public CorpusTest {
 protected:
  void SetUp() override {
    CorpusTest::SetUp();
    write_clip("s5/audio/my clip.wav");
  }

  /// Utterances u0, u1 and so on, each by a speaker of its own.
  void write_directory(const std::string& name, int size = 2, const std::string& text = "A",
                       const std::string& audio = "audio/my clip.wav") const {
    std::string recordings;
    std::string texts;
    for (int i = 0; i < size; ++i) {
      recordings += message('u', i, '\t', audio, " \r\n");
      texts += message(" u", i, "  ", text, "\r\n\r\n");
    }
    write("s5/data/" + name + "/wav.scp", recordings);
    write("s5/data/" + name + "/text", "\uFEFF" + texts);
  }

  void prepare_one(const PrepareOptions& options = {}) { prepare("kaldi", "s5/data/d", options); }
};

TEST_F(Kaldi, SegmentsCutRecordingsThatAreFoundFromRecipeOrDirectory) {
  write_directory("d", 3, "");
  write_clip("s5/data/d/b.wav");
  write("s5/data/d/wav.scp", "a audio/my clip.wav\nb b.wav\nunused false |\n");
  write("s5/data/d/segments", "u0 a 0.1 0.3\nu1 b 0.25 -1\nu2 b 0.2 0.6\n");
  write("s5/data/d/utt2spk", "u2 ann\nu1 ann\nu0 bob\n");
  prepare_one();
  const std::vector<Utterance> all = rows("all");
  EXPECT_TRUE(fs::equivalent(all.at(0).audio, path("s5/audio/my clip.wav")));
  EXPECT_TRUE(fs::equivalent(all.at(1).audio, path("s5/data/d/b.wav")));
  EXPECT_EQ(all.at(0).text, "");
  EXPECT_EQ(all.at(0).offset, 0.1);
  EXPECT_EQ(all.at(0).duration, 0.2);
  EXPECT_EQ(all.at(1).duration, 0.25);
  EXPECT_EQ(all.at(2).duration, 0.3);
  EXPECT_THAT(column("train"), ElementsAre("u1", "u2"));
  EXPECT_THAT(column("valid"), ElementsAre("u0"));
}

TEST_F(Kaldi, SegmentThatIsMostlyThereIsCutWithANote) {
  write_directory("d", 1);
  write_sound("s5/audio/my clip.wav", tone(440, 8000, 16000), 8000);
  write("s5/data/d/segments", "u0 u0 0 3\n");
  prepare_one();
  EXPECT_EQ(rows("all").at(0).duration, 2);
  EXPECT_THAT(notes(), HasSubstr("cut 1 utterance"));
}

TEST_F(Kaldi, BadLineIsNamedWithItsCause) {
  for (const auto& [file, text, cause] : std::vector<std::array<std::string, 3>>{
           {"text", "u0 A\nu0 B", "text:2: the id \"u0\" was already used"},
           {"text", "u0 A\nu1 B", "text:2: \"u1\" has no line in wav.scp"},
           {"text", "", "wav.scp:1: \"u0\" has no line in"},
           {"utt2spk", "u0", "utt2spk:1: expected an utterance and one speaker"},
           {"wav.scp", "u0", "wav.scp:1: expected an id and then a file"},
           {"wav.scp", "u0 lost.wav", "wav.scp:1: cannot find the file \"lost.wav\""},
           {"wav.scp", "u0 text", "wav.scp:1: cannot read the audio file"},
           {"wav.scp", "u0 wav.ark:3", "wav.scp:1: audio inside an archive"},
           {"segments", "u0 r 0 1", "segments:1: the recording \"r\""},
           {"segments", "u0 u0 0,1 1", "segments:1: expected a start in seconds"},
           {"segments", "u0 u0 0 nan", "segments:1: expected 0 <= start < end"},
           {"segments", "u0 u0 0 1 0", "pick a channel"},
           {"segments", "u0 u0 0.6 0.7", "lasts 0.5 s, but the utterance runs from 0.6 to 0.7 s"},
           {"segments", "u0 u0 0 8000", "runs from 0 to 8000 s"}}) {
    fs::remove_all(path("s5/data"));
    write_directory("d", 1);
    write("s5/data/d/" + file, text);
    EXPECT_THAT([&] { prepare_one(); }, is_refused_with(cause));
  }
}

TEST_F(Kaldi, CommandsRunOnlyWithTheFlagAndOnce) {
  write("s5/local/get.sh", "echo ran >>log; cat 'audio/my clip.wav'");
  write_directory("train", 2, "A", "sh local/get.sh |");
  write_directory("dev", 1, "B", "sh local/get.sh|");
  EXPECT_THAT([&] { prepare("kaldi", "s5"); }, is_refused_with("wav.scp:1", "--run-commands"));
  EXPECT_FALSE(fs::exists(path("s5/log")));

  prepare("kaldi", "s5", {.run_commands = true});
  EXPECT_EQ(read_file(path("s5/log")), "ran\n");
  EXPECT_EQ(rows("train").at(1).audio, path("out/wav/000000.wav"));
  EXPECT_EQ(read_audio(rows("valid").at(0).audio, 16000), tone(440, 16000, 8000));

  write_directory("dev", 1, "A", "exit 3 |");
  EXPECT_THAT([&] { prepare("kaldi", "s5", {.run_commands = true}); },
              is_refused_with("dev/wav.scp:1", "exited with 3"));
}

TEST_F(Kaldi, SavedAudioIsNotRemovedWhileTheCorpusNeedsIt) {
  write_clip("s5/audio/a.wav");
  write_directory("d", 1, "A", "cat audio/a.wav |");
  prepare_one({.run_commands = true});
  const fs::path saved = rows("all").at(0).audio;
  write_directory("d", 1, "A", saved);
  EXPECT_THAT([&] { prepare_one(); }, is_refused_with("000000.wav", "would remove"));
  EXPECT_TRUE(fs::exists(saved));
}

TEST_F(Kaldi, FeaturesAreTakenWhenAskedOrWhenThereIsNoAudio) {
  write_directory("d");
  write("s5/mfcc/a.ark", "u0 [ 1 2\n3 4\n5 6 ]\n");
  write("s5/data/d/feats.scp", "u0 mfcc/a.ark:3\nu1 mfcc/a.ark:3[1:1]\n");
  prepare_one();
  EXPECT_EQ(rows("all").at(0).features, "");
  prepare_one({.features = true});
  EXPECT_EQ(rows("all").at(0).duration, 0.03);
  EXPECT_EQ(rows("all").at(0).audio, "");
  EXPECT_THAT(read_kaldi_matrix(rows("all").at(1).features).values, ElementsAre(3, 4));

  fs::remove(path("s5/data/d/wav.scp"));
  write("s5/data/d/frame_shift", "0.02\n");
  prepare_one();
  EXPECT_EQ(rows("all").at(0).duration, 0.06);
  write("s5/data/d/feats.scp", "u0 mfcc/a.ark:3\nu1 mfcc/a.ark:3[:,0:0]\n");
  EXPECT_THAT([&] { prepare_one(); }, is_refused_with("feats.scp:2", "1 columns"));
}

TEST_F(Kaldi, NamesAndSizesGiveDirectoriesTheirRoles) {
  write_directory("train_10k", 2);
  write_directory("train_nodev", 3);
  write_directory("train_dev", 4, "B");
  write_directory("eval2000", 1, "C");
  write("s5/data/lang/words.txt", "");
  EXPECT_THAT(prepare("kaldi", "s5/data"), ElementsAre("train", "valid", "test", "eval2000",
                                                       "train_10k", "train_dev", "train_nodev"));
  EXPECT_EQ(rows("train").size(), 3);
  EXPECT_EQ(rows("valid").size(), 4);
  EXPECT_EQ(rows("test").size(), 1);
}

TEST_F(Kaldi, WhatValidatesOrTestsDoesNotTrain) {
  write_directory("train", 5);
  write_directory("train_dev", 2);
  write_directory("test", 1);
  prepare("kaldi", "s5/data");
  EXPECT_EQ(rows("train").size(), 3);
  EXPECT_EQ(rows("valid").size(), 2);
}

TEST_F(Kaldi, WsjHasItsThreeSetsWithoutMarks) {
  write_directory("train_si284", 2, "<NOISE> MR. O'NEIL <*IN*> ,COMMA");
  write_directory("test_dev93", 1, "DEV");
  EXPECT_THAT([&] { prepare("wsj", "s5"); }, is_refused_with("test_eval92"));
  write_directory("test_eval92", 1, "EVAL <NOISE>");
  EXPECT_THAT(prepare("wsj", "s5"), ElementsAre("train", "valid", "test"));
  EXPECT_EQ(rows("train").at(1).text, "MR. O'NEIL ,COMMA");
  EXPECT_EQ(rows("valid").at(0).text, "DEV");
  EXPECT_EQ(rows("test").at(0).text, "EVAL");
  EXPECT_THAT(notes(), HasSubstr("removed 5 marks"));
}

}  // namespace
}  // namespace ocd
