// Files and signals for the tests of the readers.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sndfile.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numbers>
#include <string>
#include <string_view>
#include <vector>

#include "host/common/error.hpp"

namespace ocd {

inline constexpr int kPcm16Wav = SF_FORMAT_WAV | SF_FORMAT_PCM_16;
inline constexpr int kFloatWav = SF_FORMAT_WAV | SF_FORMAT_FLOAT;

/// Matches a function that throws InputError with all of `parts` in its message.
template <class... Parts>
auto is_refused_with(const Parts&... parts) {
  return testing::ThrowsMessage<InputError>(testing::AllOf(testing::HasSubstr(parts)...));
}

/// A sine at half of full scale, rounded so that 16-bit PCM holds it exactly.
inline std::vector<float> tone(double hertz, int sample_rate, int samples) {
  std::vector<float> signal(samples);
  for (int i = 0; i < samples; ++i) {
    const double wave = std::sin(2 * std::numbers::pi * hertz * i / sample_rate);
    signal[i] = static_cast<float>(std::round(16384 * wave) / 32768);
  }
  return signal;
}

/// Gives each test an empty folder, with the feature cache in its "cache".
class FolderTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = std::filesystem::temp_directory_path() / "ocd-test-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder_ = name;
    setenv("OCD_CACHE_DIR", (folder_ / "cache").c_str(), 1);
  }

  void TearDown() override { std::filesystem::remove_all(folder_); }

  /// The path of a file in the folder. Its parent exists.
  std::filesystem::path path(const std::filesystem::path& name) const {
    std::filesystem::create_directories((folder_ / name).parent_path());
    return folder_ / name;
  }

  std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const {
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
  }

  /// Channels are interleaved.
  std::filesystem::path write_sound(const std::filesystem::path& name,
                                    const std::vector<float>& samples, int sample_rate,
                                    int format = kPcm16Wav, int channels = 1) const {
    SF_INFO info{.samplerate = sample_rate, .channels = channels, .format = format};
    SNDFILE* file = sf_open(path(name).c_str(), SFM_WRITE, &info);
    sf_command(file, SFC_SET_CLIPPING, nullptr, SF_TRUE);  // This makes full scale a power of two.
    EXPECT_EQ(sf_write_float(file, samples.data(), std::ssize(samples)), std::ssize(samples));
    sf_close(file);
    return path(name);
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace ocd
