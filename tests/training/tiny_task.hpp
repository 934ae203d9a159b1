// A recipe and data that train in milliseconds.
#pragma once

#include <string>
#include <vector>

#include "host/training/model.hpp"
#include "tests/support/numbers.hpp"

namespace ocd::test {

/// Every width suits the tensor cores.
inline Recipe tiny_recipe() {
  return parse_recipe(R"({
    "features": {"sample_rate": 8000, "mel_bins": 8, "stack": 2},
    "encoder": {"layers": 1, "hidden": 16},
    "decoder": {"embedding": 8, "hidden": 16, "attention_width": 8, "location_taps": 3},
    "learner": {"cap_ratio": 1, "cap_extra": 2},
    "optimizer": {"learning_rate": 0.01},
    "train": {"batch_size": 2, "log_every": 1},
    "decode": {"tokens_per_second": 25, "extra_tokens": 3}})");
}

inline Recipe with_learner(Recipe recipe, const std::string& name) {
  const Recipe preset = parse_recipe(R"({"learner": {"name": ")" + name + R"("}})");
  recipe.learner_name = preset.learner_name;
  recipe.learner.roll_in = preset.learner.roll_in;
  recipe.learner.expert = preset.learner.expert;
  recipe.learner.target = preset.learner.target;
  recipe.learner.beta = preset.learner.beta;
  return recipe;
}

/// Every optional layer, so also batch norm.
inline Recipe with_every_layer(Recipe recipe) {
  recipe.model.stack = 1;
  recipe.model.deltas = 2;
  recipe.model.front_end = {.convolutions = 2, .channels = 4, .conv_lstm = 2};
  recipe.model.encoder = {.layers = 2, .hidden = 8, .projection = 8, .norm_group = 2};
  recipe.model.ctc_weight = 0.3F;
  return recipe;
}

/// Utterances of these many frames.
inline SpeechSet random_speech(const std::vector<Index>& lengths) {
  const int bins = tiny_recipe().features.mel_bins;
  Random random;
  std::vector<std::vector<float>> utterances;
  for (const Index frames : lengths) {
    const std::vector<double> values = random.reals(frames * bins, 3);
    utterances.emplace_back(values.begin(), values.end());
  }
  return {.features = {bins, utterances}};
}

inline Model untrained_model(const Recipe& recipe = tiny_recipe()) {
  return Model::untrained(recipe, Vocabulary::of_characters({"abcdé"}),
                          feature_statistics(random_speech({20}).features));
}

}  // namespace ocd::test
