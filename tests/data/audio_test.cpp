#include "host/data/audio.hpp"

#include <limits>

#include "host/common/files.hpp"
#include "tests/data/fixtures.hpp"

namespace ocd {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;
using Audio = FolderTest;

TEST_F(Audio, EveryLosslessEncodingGivesTheSameSamples) {
  const std::vector<float> signal = tone(440, 16000, 40000);
  for (const int format :
       {kPcm16Wav, kFloatWav, SF_FORMAT_WAV | SF_FORMAT_DOUBLE, SF_FORMAT_WAVEX | SF_FORMAT_PCM_24,
        SF_FORMAT_FLAC | SF_FORMAT_PCM_16, SF_FORMAT_NIST | SF_FORMAT_PCM_16 | SF_ENDIAN_BIG}) {
    EXPECT_EQ(read_audio(write_sound("a", signal, 16000, format), 16000), signal) << format;
  }
}

TEST_F(Audio, ChannelsAreAveraged) {
  const auto file = write_sound("a.wav", {0.5, 0.25, -0.5, 0.5, 0, -0.25}, 8000, kFloatWav, 2);
  EXPECT_THAT(read_audio(file, 8000), ElementsAre(0.375, 0, -0.125));
}

TEST_F(Audio, ResamplingKeepsLengthPitchAndPhase) {
  const std::vector<float> expected = tone(440, 16000, 16000);
  for (const int rate : {8000, 22050, 44100}) {
    const auto samples = read_audio(write_sound("a.wav", tone(440, rate, rate), rate), 16000);
    ASSERT_THAT(samples, SizeIs(16000));
    for (int i = 500; i < 15500; ++i) {
      ASSERT_NEAR(samples[i], expected[i], 1e-3) << rate << " Hz, sample " << i;
    }
  }
}

TEST_F(Audio, SegmentIsCutOutAndMayOvershootALittle) {
  const std::vector<float> signal = tone(313, 8000, 8000);
  const auto file = write_sound("a.wav", signal, 8000);
  const std::vector<float> middle(signal.begin() + 2000, signal.begin() + 6000);
  const std::vector<float> rest(signal.begin() + 2000, signal.end());
  EXPECT_EQ(read_audio(file, 8000, {0.25, 0.5}), middle);
  EXPECT_EQ(read_audio(file, 8000, {0.25}), rest);
  EXPECT_EQ(read_audio(file, 8000, {0.25, 0.8}), rest);
  EXPECT_THAT([&] { read_audio(file, 8000, {0, 1000}); }, is_refused_with("lasts 1 s", "1000 s"));
  EXPECT_THAT([&] { read_audio(file, 8000, {1.25}); }, is_refused_with("offset is 1.25 s"));
}

TEST_F(Audio, FileWithNoSamplesIsEmpty) {
  EXPECT_THAT(read_audio(write_sound("a.wav", {}, 8000), 16000), IsEmpty());
}

TEST_F(Audio, SamplesThatAreNotFiniteOrAreOnAnIntegerScaleAreRefused) {
  using Limits = std::numeric_limits<float>;
  for (const float bad : {Limits::quiet_NaN(), -Limits::infinity(), 12000.0F}) {
    const auto file = write_sound("a.wav", {0, bad, 0}, 8000, kFloatWav);
    EXPECT_THAT([&] { read_audio(file, 8000); }, is_refused_with("a.wav", "full scale"));
  }
}

TEST_F(Audio, UnreadableFileIsNamed) {
  EXPECT_THAT([&] { read_audio(path("a.wav"), 8000); }, is_refused_with("a.wav", "No such file"));
  EXPECT_THAT([&] { read_audio(write("b.wav", "this is not audio"), 8000); },
              is_refused_with("b.wav"));
}

TEST_F(Audio, TruncatedFlacIsRefused) {
  const int format = SF_FORMAT_FLAC | SF_FORMAT_PCM_16;
  const std::string bytes = read_file(write_sound("a.flac", tone(313, 8000, 40000), 8000, format));
  const auto half = write("half.flac", bytes.substr(0, bytes.size() / 2));
  EXPECT_THAT([&] { read_audio(half, 8000); }, is_refused_with("half.flac"));
}

TEST_F(Audio, WritingKeepsPcm16ExactlyAndClips) {
  constexpr float kLargest = 32767.0F / 32768;
  write_wav(path("a.wav"), std::vector<float>{-1, kLargest, 1.0F / 32768, 1.5, -1.5}, 8000);
  EXPECT_THAT(read_audio(path("a.wav"), 8000),
              ElementsAre(-1, kLargest, 1.0F / 32768, kLargest, -1));
}

}  // namespace
}  // namespace ocd
