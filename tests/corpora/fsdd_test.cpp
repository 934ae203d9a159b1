#include "host/data/corpora/fsdd.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>

#include "host/common/files.hpp"
#include "host/data/audio.hpp"
#include "host/data/text.hpp"
#include "tests/data/fixtures.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::SizeIs;

constexpr int kClipSamples = 40;
constexpr std::array kWords{"zero", "one", "two",   "three", "four",
                            "five", "six", "seven", "eight", "nine"};

/// Each clip holds one constant, its number from 1, so the clips of a string can be read off it.
class Fsdd : public FolderTest {
 protected:
  struct Clip {
    std::string speaker;
    int digit;
    int take;
  };

  void SetUp() override {
    FolderTest::SetUp();
    add_takes("ann", {0, 4, 5, 7, 8, 10, 49});
    add_takes("bob_b", {8});
    add_takes("cy", {3});
  }

  void add_takes(const std::string& speaker, const std::vector<int>& takes) {
    for (const int take : takes) {
      for (int digit = 0; digit < 10; ++digit) {
        clips_.push_back({speaker, digit, take});
        const std::vector<float> samples(kClipSamples, static_cast<float>(clips_.size()) / 32768);
        write_sound(message("fsdd/recordings/", digit, '_', speaker, '_', take, ".wav"), samples,
                    8000);
      }
    }
  }

  void prepare(const char* out, DigitStringOptions strings = {5, 5, 5}, std::uint32_t seed = 1,
               const char* source = "fsdd") const {
    find_corpus("fsdd").prepare({path(source), path(out), seed, strings});
  }

  /// The clips that the audio holds, in order. It checks the silence after each.
  std::vector<const Clip*> clips_in(const std::vector<float>& samples) const {
    std::vector<const Clip*> clips;
    for (auto at = samples.begin(); samples.end() - at >= kClipSamples;) {
      clips.push_back(&clips_.at(static_cast<std::size_t>(*at * 32768) - 1));
      const auto silence = at + kClipSamples;
      at = std::find_if(silence, samples.end(), [](float sample) { return sample != 0; });
      EXPECT_LE(at - silence, 800);
    }
    return clips;
  }

  /// Checks each string against its audio, and counts the uses of each clip.
  std::map<const Clip*, int> check_split(const fs::path& manifest) const {
    std::map<const Clip*, int> uses;
    std::set<std::size_t> lengths;
    for (const Utterance& utterance : read_manifest(path(manifest))) {
      const std::vector<float> samples = read_audio(utterance.audio, 8000);
      std::vector<std::string> words;
      for (const Clip* clip : clips_in(samples)) {
        EXPECT_EQ(clip->speaker, utterance.speaker);
        words.emplace_back(kWords.at(clip->digit));
        ++uses[clip];
      }
      EXPECT_EQ(utterance.text, join_words(words));
      EXPECT_EQ(utterance.duration, static_cast<double>(samples.size()) / 8000);
      lengths.insert(words.size());
    }
    EXPECT_THAT(lengths, ElementsAre(1, 2, 3, 4, 5, 6, 7));
    return uses;
  }

 private:
  std::vector<Clip> clips_;
};

TEST_F(Fsdd, SplitsUseTheirOwnTakesEvenlyAndSayWhatTheAudioHolds) {
  prepare("out", {100, 100, 100});
  struct Expected {
    const char* manifest;
    std::set<int> takes;
    int clips;
  };
  for (const Expected& split :
       {Expected{"out/train.jsonl", {8, 10, 49}, 40}, Expected{"out/valid.jsonl", {5, 7}, 20},
        Expected{"out/test.jsonl", {0, 3, 4}, 30}}) {
    const std::map<const Clip*, int> uses = check_split(split.manifest);
    ASSERT_THAT(uses, SizeIs(split.clips));
    for (const auto& [clip, count] : uses) {
      EXPECT_TRUE(split.takes.contains(clip->take)) << split.manifest << ", take " << clip->take;
      EXPECT_NEAR(count, uses.begin()->second, 2) << split.manifest;
    }
  }
}

TEST_F(Fsdd, StringsDependOnTheSeedAndNotOnOtherSplits) {
  prepare("a");
  prepare("b", {9, 0, 5}, 1, "fsdd/recordings");
  prepare("c", {5, 5, 5}, 2);
  EXPECT_EQ(read_file(path("a/test.jsonl")), read_file(path("b/test.jsonl")));
  EXPECT_NE(read_file(path("a/test.jsonl")), read_file(path("c/test.jsonl")));
}

TEST_F(Fsdd, LongStringsHaveTwiceTheMostDigitsAndOnlyTestTakes) {
  prepare("plain");
  EXPECT_FALSE(fs::exists(path("plain/test-long.jsonl")));
  prepare("out", {.train = 1, .valid = 1, .test = 1, .test_long = 3});
  const auto utterances = read_manifest(path("out/test-long.jsonl"));
  ASSERT_THAT(utterances, SizeIs(3));
  for (const Utterance& utterance : utterances) {
    const auto clips = clips_in(read_audio(utterance.audio, 8000));
    EXPECT_THAT(clips, SizeIs(14));
    EXPECT_TRUE(std::ranges::all_of(clips, [](const Clip* clip) { return clip->take <= 4; }));
  }
}

// Error rates can be compared only if every platform draws the same strings.
TEST_F(Fsdd, StringsNeverChange) {
  prepare("out", {0, 0, 2});
  const auto utterances = read_manifest(path("out/test.jsonl"));
  EXPECT_EQ(utterances.at(0).text, "one six eight");
  EXPECT_EQ(utterances.at(1).text, "eight three seven one five");
  EXPECT_EQ(utterances.at(1).duration, 0.291125);
}

TEST_F(Fsdd, ClipsAtAnyRateAreResampledAndOtherFilesSkipped) {
  write_sound("other/7_dee_0.WAV", tone(440, 22050, 22050), 22050);
  write("other/._7_dee_0.wav", "metadata");
  write("other/README.md", "notes");
  prepare("out", {0, 0, 10}, 1, "other");
  for (const Utterance& utterance : read_manifest(path("out/test.jsonl"))) {
    const auto digits = static_cast<double>(split_words(utterance.text.value()).size());
    EXPECT_NEAR(utterance.duration.value() / digits, 1.05, 0.051);
  }
}

TEST_F(Fsdd, SecondRunReplacesItsOwnFilesOnly) {
  const auto bystander = write("out/wav/test/mine.wav", "mine");
  prepare("out");
  prepare("out", {1, 1, 1});
  EXPECT_THAT(read_manifest(path("out/test.jsonl")), SizeIs(1));
  EXPECT_FALSE(fs::exists(path("out/wav/test/test-00001.wav")));
  EXPECT_EQ(read_file(bystander), "mine");
}

TEST_F(Fsdd, AnotherFileInTheWayStopsItBeforeAnyChange) {
  const auto manifest = write("out/test.jsonl", "mine");
  EXPECT_THAT([&] { prepare("out"); }, is_refused_with("test.jsonl", "did not write"));
  EXPECT_EQ(read_file(manifest), "mine");
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(path("out"))), 1);
}

TEST_F(Fsdd, BadSourceIsNamedWithItsCause) {
  const auto from = [&](const char* source) {
    return [this, source] { prepare("out", {5, 5, 5}, 1, source); };
  };
  write_sound("no-valid/1_ann_8.wav", {0.5}, 8000);
  write_sound("misnamed/one.wav", {0.5}, 8000);
  write("broken/1_ann_0.wav", "this is not audio");
  EXPECT_THAT(from("absent"), is_refused_with("absent", "No such file"));
  EXPECT_THAT(from("empty/"), is_refused_with("empty", "no clips"));
  EXPECT_THAT(from("no-valid"), is_refused_with("valid split", "5 to 7"));
  EXPECT_THAT(from("misnamed"), is_refused_with("one.wav", "{digit}_{speaker}_{take}"));
  EXPECT_THAT(from("broken"), is_refused_with("1_ann_0.wav"));
  EXPECT_THAT([] { find_corpus("timit"); }, is_refused_with("timit", "fsdd"));
  EXPECT_FALSE(fs::exists(path("out")));
}

}  // namespace
}  // namespace ocd
