// The filterbank, for filterbank.py. It writes three arrays, each as an int64 count and its floats:
// the samples of a file, the floor of each bin, and the features.
#include <cstdio>
#include <exception>
#include <string>

#include "host/data/audio.hpp"
#include "host/data/filterbank.hpp"

namespace {

void write_array(std::span<const float> values) {
  const std::int64_t count = std::ssize(values);
  std::fwrite(&count, sizeof(count), 1, stdout);
  std::fwrite(values.data(), sizeof(float), values.size(), stdout);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::fputs("usage: filterbank_driver AUDIO SAMPLE_RATE MEL_BINS\n", stderr);
    return 2;
  }
  const ocd::FeatureOptions options{std::stoi(argv[2]), std::stoi(argv[3])};
  const ocd::Filterbank filterbank(options);
  const std::vector<float> samples = ocd::read_audio(argv[1], options.sample_rate);
  const std::vector<float> silence = filterbank(std::vector<float>(options.sample_rate));
  write_array(samples);
  write_array(std::span(silence).first(options.mel_bins));
  write_array(filterbank(samples));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
