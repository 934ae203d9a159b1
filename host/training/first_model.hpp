// The model that a run begins with.
#pragma once

#include <filesystem>
#include <optional>

#include "host/training/model.hpp"

namespace ocd {

/// Each is empty where it is not wanted.
struct StartingPoint {
  std::filesystem::path model;     ///< A run or a model file, for its weights and tokens.
  std::filesystem::path subwords;  ///< A SentencePiece model.
};

/// What those files hold.
struct Origins {
  std::optional<Model> model;
  std::optional<Vocabulary> vocabulary;

  /// Throws InputError if they are unreadable, or if the model does not fit the recipe.
  static Origins read(const StartingPoint& start, const Recipe& recipe);
};

/// With no origins it has random weights, and the tokens and statistics of `train`.
Model first_model(const Recipe& recipe, const Origins& origins, const SpeechSet& train,
                  Progress& progress);

}  // namespace ocd
