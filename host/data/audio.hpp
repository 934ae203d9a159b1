// Audio files. Samples are mono floats with full scale at 1, whatever the file's encoding.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

namespace ocd {

/// Full scale in 16-bit PCM.
inline constexpr float kPcm16Scale = 32768;

/// How far a segment may run past the end of its recording, since corpora round their times.
inline constexpr double kMaxOvershootSeconds = 0.5;

/// A part of a recording, in seconds.
struct Segment {
  double offset = 0;
  /// Without it, the rest of the file. It may overshoot the end by kMaxOvershootSeconds.
  std::optional<double> duration;
};

/// Reads any format that libsndfile knows, averages its channels and resamples it to `sample_rate`.
/// A .raw file is taken as CMU Sphinx's: 16 kHz mono 16-bit PCM, in either byte order.
/// Throws InputError if the file is unreadable, lacks the segment, or holds a sample that is not
/// finite or is over 100 times full scale.
std::vector<float> read_audio(const std::filesystem::path& path, int sample_rate,
                              const Segment& segment = {});

/// The length in seconds, found without decoding the file where its header allows. Throws
/// InputError if the file is unreadable, or is FLAC that was cut short.
double read_audio_duration(const std::filesystem::path& path);

/// Writes 16-bit PCM, clipping at full scale. Samples that came from 16-bit PCM are kept exactly.
void write_wav(const std::filesystem::path& path, std::span<const float> samples, int sample_rate);

}  // namespace ocd
