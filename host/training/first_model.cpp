#include "host/training/first_model.hpp"

#include "host/common/files.hpp"
#include "host/common/origin.hpp"
#include "host/training/progress.hpp"

namespace ocd {
namespace {

/// The earlier model's weights under a new recipe. Only the CTC head may be new, or be left behind.
Model warm_start(const Recipe& recipe, const Model& earlier) {
  constexpr std::string_view kFreeKeys[] = {"encoder.dropout", "encoder.norm_group",
                                            "encoder.ctc_weight"};
  for (const std::string& key : differing_keys(earlier.recipe, recipe)) {
    const bool shapes = key.starts_with("features.") || key.starts_with("tokens.") ||
                        key.starts_with("encoder.") || key.starts_with("decoder.");
    if (shapes && std::ranges::count(kFreeKeys, key) == 0) {
      throw InputError(key, " differs from the recipe's, so its weights do not fit");
    }
  }
  Model model = Model::untrained(recipe, earlier.vocabulary, earlier.statistics);
  model.reads_archives = earlier.reads_archives;
  const TensorFile tensors = earlier.to_tensors();
  for (const ParameterTable::Entry& entry : model.network.parameters().entries()) {
    if (tensors.has(entry.name)) {
      std::ranges::copy(tensors.get(entry.name, entry.shape), model.weights.begin() + entry.offset);
    }
  }
  return model;
}

Vocabulary learn_vocabulary(const TokenOptions& options, const SpeechSet& train,
                            Progress& progress) {
  if (!options.subwords) {
    return Vocabulary::of_characters(train.texts());
  }
  Vocabulary vocabulary = with_origin("tokens.size", [&] {
    return Vocabulary::train_subwords(train.texts(), options.size, *options.subwords);
  });
  if (vocabulary.size() < options.size) {
    progress.note(message("The transcripts support only ", vocabulary.size(), " of the ",
                          options.size, " subwords that tokens.size asks for."));
  }
  return vocabulary;
}

}  // namespace

Origins Origins::read(const StartingPoint& start, const Recipe& recipe) {
  Origins origins;
  if (!start.model.empty()) {
    const Model earlier = Model::read(start.model);
    origins.model = with_origin(start.model.string(), [&] { return warm_start(recipe, earlier); });
  }
  if (!start.subwords.empty()) {
    std::string bytes = read_file(start.subwords);
    origins.vocabulary = with_origin(start.subwords.string(),
                                     [&] { return Vocabulary::of_subwords(std::move(bytes)); });
  }
  return origins;
}

Model first_model(const Recipe& recipe, const Origins& origins, const SpeechSet& train,
                  Progress& progress) {
  if (origins.model) {
    return *origins.model;
  }
  Model model = Model::untrained(
      recipe,
      origins.vocabulary ? *origins.vocabulary : learn_vocabulary(recipe.tokens, train, progress),
      feature_statistics(train.features));
  model.reads_archives = !train.utterances.front().features.empty();
  return model;
}

}  // namespace ocd
