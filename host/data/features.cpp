#include "host/data/features.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>

#include "host/common/origin.hpp"
#include "host/data/audio.hpp"
#include "host/data/kaldi_archive.hpp"

namespace ocd {
namespace {

std::vector<float> ready_features(const std::string& location, int bins) {
  KaldiMatrix matrix = read_kaldi_matrix(location);
  if (matrix.rows > 0 && matrix.columns != bins) {
    throw InputError("the matrix at ", location, " has ", matrix.columns,
                     " columns, but features.mel_bins is ", bins);
  }
  return std::move(matrix.values);
}

Descriptor temporary_file() {
  std::string name = std::filesystem::temp_directory_path() / "ocd-features-XXXXXX";
  Descriptor file(mkostemp(name.data(), O_CLOEXEC));
  check_system_call(file.is_open() && unlink(name.c_str()) == 0);
  return file;
}

}  // namespace

FeatureSet::Source feature_source(const std::vector<Utterance>& utterances,
                                  const FeatureOptions& options) {
  if (options.mel_bins < 1) {
    throw InputError("features.mel_bins must be at least 1, but is ", options.mel_bins);
  }
  const auto has_audio = [](const Utterance& utterance) { return utterance.features.empty(); };
  std::optional<Filterbank> filterbank;  // Ready features may be wider than it allows.
  if (std::ranges::any_of(utterances, has_audio)) {
    filterbank.emplace(options);
  }
  return [&utterances, options, has_audio, filterbank = std::move(filterbank)](std::size_t i) {
    const Utterance& utterance = utterances[i];
    return with_origin(utterance.origin, [&] {
      if (!has_audio(utterance)) {
        return ready_features(utterance.features, options.mel_bins);
      }
      return (*filterbank)(
          read_audio(utterance.audio, options.sample_rate, {utterance.offset, utterance.duration}));
    });
  };
}

FeatureSet compute_features(const std::vector<Utterance>& utterances, const FeatureOptions& options,
                            const ProgressCallback& progress) {
  const FeatureSet::Source source = feature_source(utterances, options);
  try {
    return FeatureSet::write(temporary_file(), {utterances.size(), options.mel_bins}, source,
                             progress);
  } catch (const std::system_error& error) {
    throw std::runtime_error(
        message("cannot keep features in a temporary file: ", error.code().message(),
                "; set TMPDIR to a folder that is writable and has room"));
  }
}

}  // namespace ocd
