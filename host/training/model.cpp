#include "host/training/model.hpp"

#include <nlohmann/json.hpp>

#include "host/common/origin.hpp"

namespace ocd {
namespace {

static_assert(Vocabulary::kEnd == ops::kEndToken);

constexpr const char* kMean = "features.mean";
constexpr const char* kInverseDeviation = "features.inverse_deviation";
constexpr const char* kSubwords = "tokens.sentencepiece";
constexpr const char* kReadsArchives = "features.from_archives";

Model without_weights(const Recipe& recipe, const Vocabulary& vocabulary,
                      const FeatureStatistics& statistics) {
  const MelCentres centres = mel_centres(recipe.features);
  const Spectrum spectrum{recipe.features.mel_bins,
                          {static_cast<float>(centres.first), static_cast<float>(centres.step)},
                          recipe.normalisation.mean != Scope::global};
  return {recipe, vocabulary, statistics, {recipe.model, spectrum, vocabulary.size()}};
}

Vocabulary parse_tokens(const std::string& text) {
  try {
    return Vocabulary(nlohmann::json::parse(text).get<std::vector<std::string>>());
  } catch (const nlohmann::json::exception&) {
    throw InputError("its vocabulary is not a JSON list of strings");
  }
}

/// A SentencePiece model is binary, so it is kept as a tensor with an element for each byte.
Vocabulary read_vocabulary(const TensorFile& file) {
  if (!file.has(kSubwords)) {
    return parse_tokens(file.text("vocabulary"));
  }
  std::string bytes;
  for (const float value : file.get(kSubwords)) {
    bytes.push_back(static_cast<char>(static_cast<unsigned char>(std::clamp(value, 0.0F, 255.0F))));
  }
  return Vocabulary::of_subwords(std::move(bytes));
}

}  // namespace

Model Model::untrained(const Recipe& recipe, const Vocabulary& vocabulary,
                       const FeatureStatistics& statistics) {
  Model model = without_weights(recipe, vocabulary, statistics);
  model.weights = model.network.parameters().initial_values(recipe.seed);
  return model;
}

Model Model::from_tensors(const TensorFile& file) {
  const Recipe recipe = parse_recipe(file.text("config"));
  const std::vector<Index> bins{recipe.features.mel_bins};
  Model model = without_weights(recipe, read_vocabulary(file),
                                {file.get(kMean, bins), file.get(kInverseDeviation, bins)});
  model.weights = file.get("", model.network.parameters());
  model.reads_archives = file.has(kReadsArchives);
  return model;
}

TensorFile Model::to_tensors() const {
  TensorFile file;
  file.put_text("config", to_json_text(recipe));
  file.put_text("vocabulary", nlohmann::json(vocabulary.tokens()).dump());
  if (const std::string& bytes = vocabulary.subword_model(); !bytes.empty()) {
    const std::vector<unsigned char> octets(bytes.begin(), bytes.end());
    file.put(kSubwords, {std::ssize(bytes)}, std::vector<float>(octets.begin(), octets.end()));
  }
  if (reads_archives) {
    file.put(kReadsArchives, {1}, {{1}});
  }
  file.put(kMean, {recipe.features.mel_bins}, statistics.mean);
  file.put(kInverseDeviation, {recipe.features.mel_bins}, statistics.inverse_deviation);
  file.put("", network.parameters(), weights);
  return file;
}

Model Model::read(const std::filesystem::path& path) {
  const std::filesystem::path file = std::filesystem::is_directory(path) ? path / kModelFile : path;
  if (!std::filesystem::exists(file)) {
    throw InputError(path.string(), ": expected a run's folder with a ", kModelFile,
                     ", which `ocd train` writes at its first validation");
  }
  const TensorFile tensors = TensorFile::read(file);
  return with_origin(file.string(), [&] { return from_tensors(tensors); });
}

Normaliser Model::normaliser(const SpeechSet& speech) const {
  for (const Utterance& utterance : speech.utterances) {
    if (utterance.features.empty() == reads_archives) {
      throw InputError(utterance.origin,
                       reads_archives
                           ? ": the model learns from Kaldi's features, and this is audio"
                           : ": the model learns from audio, and these are Kaldi's features");
    }
  }
  return {recipe.normalisation, speech.features, speech.utterances, statistics};
}

Device open_device(std::optional<DeviceKind> kind, const Recipe& recipe) {
  if (!kind) {
    kind = Device::cuda_available() ? DeviceKind::cuda : DeviceKind::cpu;
  }
  return Device(*kind, recipe.precision.value_or(Precision::bf16));
}

}  // namespace ocd
