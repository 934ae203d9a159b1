#include "bench/workload.hpp"

#include <algorithm>
#include <iomanip>
#include <random>

#include "host/common/error.hpp"

namespace ocd::bench {
namespace {

constexpr int kConstantOutputs = 8;
constexpr float kLevel = 2;

Vocabulary numbered_tokens(int size) {
  std::vector<std::string> tokens{std::string(Vocabulary::kEndText)};
  for (int token = 1; token < size; ++token) {
    tokens.push_back(std::to_string(token));
  }
  return Vocabulary(std::move(tokens));
}

View<float, 2> matrix_named(Model& model, const std::string& name) {
  const ParameterTable::Entry& entry = parameter_named(model, name);
  return {model.weights.data() + entry.offset, {entry.shape.at(0), entry.shape.at(1)}};
}

}  // namespace

Recipe Workload::recipe(const Choices& choices) const {
  std::string json = settings + R"(,
      "encoder.norm_group": 64, "encoder.dropout": 0.1, "optimizer.learning_rate": 0,
      "learner.cap_ratio": 1, "learner.cap_extra": 0)";
  for (const auto& [key, choice] : choices) {
    json += message(", ", std::quoted(key), ": ", std::quoted(choice));
  }
  return parse_recipe('{' + json + '}');
}

std::vector<Workload> full_workloads() {
  const std::string digits = R"(
      "features.mel_bins": 40, "encoder": {"layers": 2, "hidden": 64}, "train.batch_size": 16,
      "decoder": {"embedding": 32, "hidden": 96, "attention_width": 32})";
  const std::string an4 = R"(,
      "features.stack": 1, "encoder.convolutions": 2, "encoder.channels": 16,
      "encoder.ctc_weight": 0.5)";
  const std::string wsj = R"(
      "features": {"mel_bins": 80, "stack": 1, "deltas": 2}, "train.batch_size": 32,
      "encoder": {"convolutions": 2, "conv_lstm": 32, "layers": 3, "hidden": 256, "projection": 512},
      "decoder": {"embedding": 96, "hidden": 256, "attention_width": 128})";
  const std::string additive = R"(, "decoder.attention": "additive")";
  const std::string location = R"(, "decoder.attention": "location")";
  return {{"digits", digits + location, 17, 192, 20},
          {"an4", digits + an4 + location, 28, 272, 20},
          {"wsj", wsj + additive, 32, 800, 130},
          {"wsj-location", wsj + location, 32, 800, 130}};
}

Workload tiny_workload() {
  return {"tiny", R"("encoder.layers": 1, "train.batch_size": 2)", 17, 16, 3};
}

Data random_batch(const Workload& workload, const Recipe& recipe) {
  std::mt19937 generator(recipe.seed);
  std::normal_distribution<float> energy;
  std::uniform_int_distribution<Token> character(1, workload.vocabulary - 1);
  std::vector<std::vector<float>> utterances;
  std::vector<std::vector<Token>> references;
  for (int row = 0; row < recipe.train.batch_size; ++row) {
    std::ranges::generate(utterances.emplace_back(workload.frames * recipe.features.mel_bins),
                          [&] { return energy(generator); });
    std::ranges::generate(references.emplace_back(workload.characters),
                          [&] { return character(generator); });
  }
  return {{.features = {recipe.features.mel_bins, utterances}}, std::move(references)};
}

Model endless_model(const Workload& workload, const Recipe& recipe, const FeatureSet& features) {
  Model model =
      Model::untrained(recipe, numbered_tokens(workload.vocabulary), feature_statistics(features));
  const View<float, 2> norm =
      matrix_named(model, message("encoder.", recipe.model.encoder.layers - 1, ".norm"));
  const View<float, 2> output = matrix_named(model, "decoder.output");
  for (int i = 0; i < kConstantOutputs; ++i) {
    norm[0][i] = -1;  // The gain less 1.
    norm[1][i] = kLevel;
    output[Vocabulary::kEnd][i] = -kLevel;
  }
  return model;
}

Encoding random_encoding(const Workload& workload, const Recipe& recipe) {
  const RecogniserOptions& model = recipe.model;
  const Index batch = recipe.train.batch_size;
  const Index frames = ops::ceil_div(workload.frames, model.stack << model.front_end.convolutions);
  const Index width = Index{2} * model.encoder.hidden;
  std::mt19937 generator(recipe.seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(batch * frames * width);
  for (Index i = 0; i < std::ssize(values); ++i) {
    values[i] = i % width < kConstantOutputs ? kLevel : normal(generator);
  }
  return {batch, frames, width, std::move(values)};
}

const ParameterTable::Entry& parameter_named(const Model& model, const std::string& name) {
  for (const ParameterTable::Entry& entry : model.network.parameters().entries()) {
    if (entry.name == name) {
      return entry;
    }
  }
  throw std::logic_error(message("the model has no parameter ", name));
}

}  // namespace ocd::bench
