// AN4, LibriSpeech and Common Voice.
#include "host/common/files.hpp"
#include "tests/corpora/fixtures.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::SizeIs;

constexpr int kPcm16Flac = SF_FORMAT_FLAC | SF_FORMAT_PCM_16;

class An4 : public CorpusTest {
 protected:
  /// Speakers s10 to s23 train, listed in reverse.
  void write_an4(const fs::path& root, const std::string& extension, int format) const {
    std::string files;
    std::string texts;
    for (int speaker = 23; speaker >= 10; --speaker) {
      const std::string file = message("an4_clstk/s", speaker, "/an1-s", speaker);
      write_clip(root / "wav" / (file + extension), format);
      files += file + "\r\n";
      texts += message("<s> Go  ON </s> (an1-s", speaker, ")\r\n");
    }
    write(root / "etc/an4_train.fileids", files);
    write(root / "etc/an4_train.transcription", texts);
    write_clip(root / ("wav/an4test_clstk/t/an2-t" + extension), format);
    write(root / "etc/an4_test.fileids", "an4test_clstk/t/an2-t");
    write(root / "etc/an4_test.transcription", "YES (an2-t)");
  }
};

TEST_F(An4, EveryLayoutGivesTheSameSplits) {
  for (const auto& [extension, format] : std::vector<std::pair<std::string, int>>{
           {".wav", kPcm16Wav},
           {".flac", kPcm16Flac},
           {".sph", SF_FORMAT_NIST | SF_FORMAT_PCM_16},
           {".raw", SF_FORMAT_RAW | SF_FORMAT_PCM_16 | SF_ENDIAN_BIG}}) {
    const fs::path source = "as" + extension;
    write_an4(source / "an4", extension, format);
    EXPECT_THAT(prepare("an4", source, {.seed = static_cast<std::uint32_t>(format)}),
                ElementsAre("train", "valid", "test"));
    EXPECT_THAT(column("valid", &Utterance::speaker), ElementsAre("s23", "s14"));
    EXPECT_THAT(rows("train"), SizeIs(12));
    EXPECT_EQ(rows("train").at(0).text, "Go ON");
    const Utterance test = rows("test").at(0);
    EXPECT_EQ(test.audio, path(source / "an4/wav/an4test_clstk/t" / ("an2-t" + extension)));
    EXPECT_EQ(test.text, "YES");
    EXPECT_EQ(test.duration, 0.5);
  }
}

TEST_F(An4, BadTranscriptionIsNamedAndNothingIsWritten) {
  write_an4("an4", ".wav", kPcm16Wav);
  write("an4/etc/an4_test.transcription", "\nYES");
  EXPECT_THAT([&] { prepare("an4", "an4"); }, is_refused_with("transcription:2", "(utterance-id)"));
  write("an4/etc/an4_test.transcription", "YES (other)");
  EXPECT_THAT([&] { prepare("an4", "an4"); }, is_refused_with("fileids:1", "an2-t", "no line"));
  EXPECT_FALSE(fs::exists(path("out")));
}

TEST_F(An4, SourceMustHoldExactlyOneCorpus) {
  write_an4("two/a", ".wav", kPcm16Wav);
  write("two/b/etc/an4_train.fileids", "");
  EXPECT_THAT([&] { prepare("an4", "two"); }, is_refused_with("two/a", "two/b"));
  EXPECT_THAT([&] { prepare("an4", "two/a/wav"); }, is_refused_with("etc/an4_train.fileids"));
  EXPECT_THAT([&] { prepare("an4", "nowhere"); }, is_refused_with("nowhere is not a folder"));
}

TEST_F(An4, FileOfTheUsersIsNotOverwritten) {
  write_an4("an4", ".wav", kPcm16Wav);
  write("out/test.jsonl", "mine");
  EXPECT_THAT([&] { prepare("an4", "an4"); }, is_refused_with("test.jsonl exists"));
  EXPECT_EQ(read_file(path("out/test.jsonl")), "mine");
}

class LibriSpeech : public CorpusTest {
 protected:
  void add_speaker(const std::string& part, int speaker) const {
    const std::string stem = message("LibriSpeech/", part, '/', speaker, "/7/", speaker, "-7");
    write_clip(stem + "-0.flac", kPcm16Flac);
    write(stem + ".trans.txt", message(speaker, "-7-0 IT'S ME\n"));
  }
};

TEST_F(LibriSpeech, PartsTakeTheirRoles) {
  add_speaker("train-clean-100", 1);
  add_speaker("train-other-500", 2);
  add_speaker("dev-clean-2", 3);
  add_speaker("test-clean", 4);
  add_speaker("test-other", 5);
  EXPECT_THAT(prepare("librispeech", ""),
              ElementsAre("train", "valid", "test", "dev-clean-2", "test-clean", "test-other"));
  EXPECT_THAT(column("train"), ElementsAre("1-7-0", "2-7-0"));
  EXPECT_THAT(column("valid", &Utterance::speaker), ElementsAre("3"));
  EXPECT_THAT(column("test"), ElementsAre("4-7-0"));
  EXPECT_EQ(rows("test-other").at(0).text, "IT'S ME");

  add_speaker("dev-other", 6);
  prepare("librispeech", "LibriSpeech");
  EXPECT_THAT(column("valid"), ElementsAre("6-7-0"));
}

TEST_F(LibriSpeech, OnePartHoldsOutSpeakersAndSaysSo) {
  add_speaker("train-clean-5", 1);
  add_speaker("train-clean-5", 2);
  add_speaker("dev-clean", 3);
  EXPECT_THAT(prepare("librispeech", "LibriSpeech/train-clean-5/"), ElementsAre("train", "valid"));
  EXPECT_THAT(column("valid"), ElementsAre("2-7-0"));
  EXPECT_THAT(notes(), HasSubstr("1 of 2 speakers, held out"));
  EXPECT_THAT(notes(), HasSubstr("nothing for test.jsonl"));
}

TEST_F(LibriSpeech, AudioWithoutATranscriptIsRefused) {
  add_speaker("dev-clean", 3);
  write_clip("LibriSpeech/dev-clean/3/7/3-7-1.flac", kPcm16Flac);
  EXPECT_THAT([&] { prepare("librispeech", ""); }, is_refused_with("3-7-1.flac", "3-7.trans.txt"));
}

class CommonVoice : public CorpusTest {
 protected:
  /// Clip "i.mp3" is by speaker i, and the columns are not in the usual order.
  void write_tsv(const std::string& name, const std::vector<int>& clips,
                 const std::string& sentence = "Yes") const {
    std::string text = "\uFEFFpath\tup_votes\tsentence\tclient_id\tsegment\r\n";
    for (const int clip : clips) {
      write_clip(message("cv/en/clips/", clip, ".mp3"));
      text += message(clip, ".mp3\t\t", sentence, "\ts", clip, "\t\r\n\t\t\t\t\r\n");
    }
    write("cv/en/" + name, text);
  }
};

TEST_F(CommonVoice, OfficialSplitsKeepTheirTextUnlessAsked) {
  const std::string sentence = "\"\u00C9mile\u2019s well-known 'cat', isn't it?";
  write_tsv("train.tsv", {1, 2}, sentence);
  write_tsv("dev.tsv", {3});
  write_tsv("test.tsv", {4});
  write_tsv("validated.tsv", {1, 2, 3, 4, 5});
  prepare("commonvoice", "cv");
  EXPECT_THAT(column("train"), ElementsAre("1", "2"));
  EXPECT_THAT(column("valid", &Utterance::speaker), ElementsAre("s3"));
  EXPECT_THAT(column("test"), ElementsAre("4"));
  EXPECT_EQ(rows("train").at(1).text, sentence);
  prepare("commonvoice", "cv", {.plain_text = true});
  EXPECT_EQ(rows("train").at(1).text, "\u00E9mile's well known cat isn't it");
}

TEST_F(CommonVoice, ValidatedAloneIsSplitBySpeaker) {
  write_tsv("validated.tsv", {1, 2, 3, 4, 5, 6, 7});
  prepare("commonvoice", "cv/en");
  EXPECT_THAT(column("train"), ElementsAre("1", "2", "3", "4", "7"));
  EXPECT_THAT(column("valid"), ElementsAre("5"));
  EXPECT_THAT(column("test"), ElementsAre("6"));
}

TEST_F(CommonVoice, BadClipsAreRefusedOrListed) {
  write_tsv("train.tsv", {1, 2, 3});
  write_tsv("dev.tsv", {4});
  fs::remove(path("cv/en/clips/2.mp3"));
  write("cv/en/clips/3.mp3", "");
  EXPECT_THAT([&] { prepare("commonvoice", "cv"); },
              is_refused_with("train.tsv:4", "2.mp3", "2 utterances", "--skip-bad-audio"));
  prepare("commonvoice", "cv", {.skip_bad_audio = true});
  EXPECT_THAT(column("train"), ElementsAre("1"));
  EXPECT_THAT(notes(), HasSubstr("left out 2 utterances"));
  EXPECT_THAT(read_file(path("out/skipped.txt")), HasSubstr("train.tsv:6"));

  fs::remove(path("cv/en/clips/4.mp3"));
  EXPECT_THAT([&] { prepare("commonvoice", "cv", {.skip_bad_audio = true}); },
              is_refused_with("nothing for valid.jsonl"));
  EXPECT_THAT(column("valid"), ElementsAre("4"));
}

TEST_F(CommonVoice, BadRowIsNamed) {
  const std::string header = "client_id\tpath\tsentence\n";
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"client_id,path,sentence\n", "tsv:1: expected a header"},
           {header + "s\ta.mp3\n", "tsv:2: the row has no \"sentence\""},
           {header + "s\ta.mp3\tOne\ttwo\n", "tsv:2: the row has 4 fields"},
           {header + "s\ta.mp3\tOne\ns\ta\tTwo\n", "tsv:3: the id \"a\" was already used"},
           {"client_id\tpath\tsentence\tsegment\ns\ta.mp3\tOne\ttwo\t\ns\tb.mp3\tOne\t\n",
            "tsv:2: the row has 4 tabs"},
           {header, "no utterances"}}) {
    write("cv/train.tsv", text);
    EXPECT_THAT([&] { prepare("commonvoice", "cv"); }, is_refused_with(cause));
  }
}

}  // namespace
}  // namespace ocd
