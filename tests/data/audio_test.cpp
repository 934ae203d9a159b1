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
  EXPECT_THAT([&] { read_audio_duration(half); }, is_refused_with("half.flac", "cut short"));
}

TEST_F(Audio, FlacThatDoesNotStateItsLengthIsMeasured) {
  const int format = SF_FORMAT_FLAC | SF_FORMAT_PCM_16;
  std::string bytes = read_file(write_sound("a.flac", tone(313, 8000, 12000), 8000, format));
  bytes.replace(22, 4, 4, '\0');
  EXPECT_EQ(read_audio_duration(write("piped.flac", bytes)), 1.5);
}

TEST_F(Audio, RawFileIsReadInEitherByteOrder) {
  const std::vector<float> signal = tone(440, 16000, 4000);
  for (const int order : {SF_ENDIAN_BIG, SF_ENDIAN_LITTLE}) {
    const auto file = write_sound("a.raw", signal, 16000, SF_FORMAT_RAW | SF_FORMAT_PCM_16 | order);
    EXPECT_EQ(read_audio(file, 16000), signal);
  }
}

TEST_F(Audio, ShortenedSphereIsRefusedWithTheCure) {
  std::string bytes =
      "NIST_1A\n   1024\nchannel_count -i 1\nsample_rate -i 16000\nsample_n_bytes -i 2\n"
      "sample_byte_format -s2 01\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n";
  bytes.resize(2048, ' ');
  EXPECT_THAT([&] { read_audio(write("a.wv1", bytes), 16000); },
              is_refused_with("a.wv1", "sph2pipe", "--run-commands"));
}

TEST_F(Audio, WritingKeepsPcm16ExactlyAndClips) {
  constexpr float kLargest = 32767.0F / 32768;
  write_wav(path("a.wav"), std::vector<float>{-1, kLargest, 1.0F / 32768, 1.5, -1.5}, 8000);
  EXPECT_THAT(read_audio(path("a.wav"), 8000),
              ElementsAre(-1, kLargest, 1.0F / 32768, kLargest, -1));
}

}  // namespace
}  // namespace ocd
