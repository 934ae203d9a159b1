#include "host/data/audio.hpp"

#include <sndfile.h>
#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <memory>
#include <mutex>
#include <numeric>
#include <shared_mutex>
#include <stdexcept>
#include <string>

#include "host/common/files.hpp"
#include "host/common/origin.hpp"

namespace ocd {
namespace {

/// Float files may exceed full scale a little. Far beyond it, they were saved on an integer scale.
constexpr float kMaxSample = 100;
constexpr sf_count_t kBlockSamples = 1 << 14;
constexpr int kRawSampleRate = 16000;

struct CloseSoundFile {
  void operator()(SNDFILE* file) const { sf_close(file); }
};

struct SoundFile {
  std::unique_ptr<SNDFILE, CloseSoundFile> handle;  ///< Null if it could not be opened.
  SF_INFO info;
  std::string open_error;
};

SoundFile open_sound_file(const std::filesystem::path& path, int mode, SF_INFO info = {}) {
  // libsndfile keeps the reason for a failure to open in a global, which every open overwrites.
  // So files open side by side, and one that fails is tried again alone. A pipe has only one try.
  static std::shared_mutex mutex;
  if (is_file(path)) {
    const std::shared_lock lock(mutex);
    SF_INFO found = info;
    if (SNDFILE* handle = sf_open(path.c_str(), mode, &found)) {
      return {{handle, {}}, found};
    }
  }
  const std::scoped_lock lock(mutex);
  SNDFILE* handle = sf_open(path.c_str(), mode, &info);
  return {{handle, {}}, info, handle != nullptr ? "" : sf_strerror(nullptr)};
}

/// Reads up to `limit` frames. It goes block by block, since a header's length may be a guess.
std::vector<float> read_mono(const SoundFile& file, sf_count_t limit) {
  const int channels = file.info.channels;
  std::vector<float> samples;
  samples.reserve(std::clamp<sf_count_t>(limit, 0, kBlockSamples * 64));
  while (std::ssize(samples) < limit) {
    const sf_count_t start = std::ssize(samples);
    const sf_count_t wanted = std::min(kBlockSamples / channels, limit - start);
    samples.resize(start + wanted * channels);
    float* block = samples.data() + start;
    const sf_count_t frames = sf_readf_float(file.handle.get(), block, wanted);
    if (sf_error(file.handle.get()) != SF_ERR_NO_ERROR) {
      throw InputError(sf_strerror(file.handle.get()));
    }
    if (channels > 1) {
      for (sf_count_t i = 0; i < frames; ++i) {
        const float* frame = block + i * channels;
        block[i] = std::accumulate(frame, frame + channels, 0.0F) / static_cast<float>(channels);
      }
    }
    samples.resize(start + frames);
    if (frames < wanted) {
      break;
    }
  }
  return samples;
}

bool is_shortened_sphere(const std::filesystem::path& path) {
  std::string header(1024, ' ');
  std::ifstream(path, std::ios::binary).read(header.data(), std::ssize(header));
  return header.starts_with("NIST_1A") && header.find("embedded-shorten") != std::string::npos;
}

SoundFile open_to_read(const std::filesystem::path& path, const SF_INFO& info = {}) {
  SoundFile file = open_sound_file(path, SFM_READ, info);
  if (file.handle) {
    return file;
  }
  if (is_file(path) && is_shortened_sphere(path)) {
    throw InputError(
        "it is SPHERE compressed with shorten; convert it with `sph2pipe -f wav IN OUT.wav`, or "
        "list \"ID sph2pipe -f wav IN |\" in a wav.scp and give `ocd prepare` --run-commands");
  }
  throw InputError(file.open_error);
}

/// In the wrong byte order any recording is loud noise, so the quieter reading is the right one.
SoundFile open_raw(const std::filesystem::path& path) {
  const auto open = [&](int byte_order) {
    return open_to_read(path, {.samplerate = kRawSampleRate,
                               .channels = 1,
                               .format = SF_FORMAT_RAW | SF_FORMAT_PCM_16 | byte_order});
  };
  const auto energy = [&](int byte_order) {
    const std::vector<float> samples = read_mono(open(byte_order), 4 * kBlockSamples);
    return std::inner_product(samples.begin(), samples.end(), samples.begin(), 0.0);
  };
  return open(energy(SF_ENDIAN_BIG) < energy(SF_ENDIAN_LITTLE) ? SF_ENDIAN_BIG : SF_ENDIAN_LITTLE);
}

template <class Action>
auto with_audio_file(const std::filesystem::path& path, const Action& action) {
  return with_origin("cannot read the audio file " + path.string(), [&] {
    return action(lowercase_extension(path) == ".raw" ? open_raw(path) : open_to_read(path));
  });
}

sf_count_t count_frames(const SoundFile& file) {
  const sf_count_t frames = file.info.frames;
  // FLAC that was written to a pipe does not state its length.
  if (frames == SF_COUNT_MAX) {
    return std::ssize(read_mono(file, frames));
  }
  // libsndfile checks the stated length of uncompressed audio against the file's size.
  if ((file.info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC && frames > 0 &&
      sf_seek(file.handle.get(), frames - 1, SEEK_SET) != frames - 1) {
    throw InputError("it is damaged or cut short");
  }
  return frames;
}

std::vector<float> read_segment(const SoundFile& file, const Segment& segment) {
  const double rate = file.info.samplerate;
  const double length = static_cast<double>(file.info.frames) / rate;
  if (segment.offset > 0 && segment.offset >= length) {
    throw InputError("it lasts ", length, " s, but the offset is ", segment.offset, " s");
  }
  const double end = segment.offset + segment.duration.value_or(0);
  if (end > length + kMaxOvershootSeconds) {
    throw InputError("it lasts ", length, " s, but the utterance ends at ", end, " s");
  }

  const sf_count_t first = std::llround(segment.offset * rate);
  if (first > 0 && sf_seek(file.handle.get(), first, SEEK_SET) != first) {
    throw InputError("cannot seek to ", segment.offset, " s");
  }
  return read_mono(
      file, segment.duration ? std::llround(*segment.duration * rate) : file.info.frames - first);
}

void check_samples(std::span<const float> samples) {
  const auto is_bad = [](float sample) { return !(std::abs(sample) <= kMaxSample); };
  // Counting vectorises, where stopping at the first would not.
  if (std::ranges::count_if(samples, is_bad) > 0) {
    throw InputError("it holds a sample of ", *std::ranges::find_if(samples, is_bad),
                     ", where full scale is 1");
  }
}

std::vector<float> resample(std::vector<float> samples, double from_rate, double to_rate) {
  if (from_rate == to_rate || samples.empty()) {
    return samples;
  }
  std::vector<float> resampled(
      std::ceil(static_cast<double>(samples.size()) * to_rate / from_rate));
  std::size_t size = 0;
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  if (const soxr_error_t error =
          soxr_oneshot(from_rate, to_rate, 1, samples.data(), samples.size(), nullptr,
                       resampled.data(), resampled.size(), &size, nullptr, &quality, nullptr)) {
    throw InputError("cannot resample from ", from_rate, " to ", to_rate, " Hz: ", error);
  }
  resampled.resize(size);
  return resampled;
}

std::int16_t to_pcm16(float sample) {
  const float scaled = std::clamp(sample * kPcm16Scale, -kPcm16Scale, kPcm16Scale - 1);
  return static_cast<std::int16_t>(std::nearbyint(scaled));
}

}  // namespace

std::vector<float> read_audio(const std::filesystem::path& path, int sample_rate,
                              const Segment& segment) {
  return with_audio_file(path, [&](const SoundFile& file) {
    std::vector<float> samples = read_segment(file, segment);
    check_samples(samples);
    return resample(std::move(samples), file.info.samplerate, sample_rate);
  });
}

double read_audio_duration(const std::filesystem::path& path) {
  return with_audio_file(path, [](const SoundFile& file) {
    return static_cast<double>(count_frames(file)) / file.info.samplerate;
  });
}

void write_wav(const std::filesystem::path& path, std::span<const float> samples, int sample_rate) {
  // libsndfile divides by 32768 when it reads floats, but multiplies by 32767 when it writes them.
  std::vector<std::int16_t> pcm(samples.size());
  std::ranges::transform(samples, pcm.begin(), [](float sample) { return to_pcm16(sample); });

  const SoundFile file = open_sound_file(
      path, SFM_WRITE,
      {.samplerate = sample_rate, .channels = 1, .format = SF_FORMAT_WAV | SF_FORMAT_PCM_16});
  SNDFILE* handle = file.handle.get();
  if (handle == nullptr || sf_write_short(handle, pcm.data(), std::ssize(pcm)) != std::ssize(pcm)) {
    throw std::runtime_error(message("cannot write ", path.string(), ": ",
                                     handle != nullptr ? sf_strerror(handle) : file.open_error));
  }
}

}  // namespace ocd
