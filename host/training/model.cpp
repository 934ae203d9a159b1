#include "host/training/model.hpp"

#include <nlohmann/json.hpp>

#include "host/common/origin.hpp"

namespace ocd {
namespace {

static_assert(Vocabulary::kEnd == ops::kEndToken);

constexpr const char* kMean = "features.mean";
constexpr const char* kInverseDeviation = "features.inverse_deviation";

Model without_weights(const Recipe& recipe, const Vocabulary& vocabulary,
                      const FeatureStatistics& statistics) {
  return {
      recipe, vocabulary, statistics, {recipe.model, recipe.features.mel_bins, vocabulary.size()}};
}

Vocabulary parse_vocabulary(const std::string& text) {
  try {
    return Vocabulary(nlohmann::json::parse(text).get<std::vector<std::string>>());
  } catch (const nlohmann::json::exception&) {
    throw InputError("its vocabulary is not a JSON list of strings");
  }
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
  Model model = without_weights(recipe, parse_vocabulary(file.text("vocabulary")),
                                {file.get(kMean, bins), file.get(kInverseDeviation, bins)});
  model.weights = file.get("", model.network.parameters());
  return model;
}

TensorFile Model::to_tensors() const {
  TensorFile file;
  file.put_text("config", to_json_text(recipe));
  file.put_text("vocabulary", nlohmann::json(vocabulary.tokens()).dump());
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

DeviceModel::DeviceModel(Device& device, const Model& model)
    : device_(device), model_(model), weights_(device, model.weights) {
  const auto& [mean, inverse_deviation] = model.statistics;
  const std::size_t bytes = mean.size() * sizeof(float);
  statistics_memory_ = device.allocate(2 * bytes);
  statistics_ = {static_cast<float*>(statistics_memory_.data()), {2, std::ssize(mean)}};
  device.upload(statistics_[0].data, mean.data(), bytes);
  device.upload(statistics_[1].data, inverse_deviation.data(), bytes);
}

Device open_device(std::optional<DeviceKind> kind, const Recipe& recipe) {
  if (!kind) {
    kind = Device::cuda_available() ? DeviceKind::cuda : DeviceKind::cpu;
  }
  return Device(*kind, recipe.precision.value_or(Precision::bf16));
}

}  // namespace ocd
