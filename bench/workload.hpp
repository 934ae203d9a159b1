// The models and batches that step_bench times.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "host/training/model.hpp"

namespace ocd::bench {

/// Settings of a recipe whose values are words.
using Choices = std::map<std::string, std::string>;

/// A model, and a batch whose utterances all have one shape.
struct Workload {
  std::string name;
  std::string settings;  ///< Members of a recipe's JSON.
  int vocabulary;
  int frames;
  int characters;

  /// The weights never move, and a roll-in may take only as many steps as its reference does. No
  /// built-in recipe is the base, so that tuning one cannot change what is timed.
  Recipe recipe(const Choices& choices = {}) const;
};

std::vector<Workload> full_workloads();
Workload tiny_workload();

struct Data {
  SpeechSet speech;
  std::vector<std::vector<Token>> references;
};

Data random_batch(const Workload& workload, const Recipe& recipe);

/// An untrained model would end its roll-in at once, sparing us steps that a peer's graph must
/// take. In this one a few of the encoder's outputs are constant, and so are those of any context.
/// They count against the end token, and are too many for dropout to hide.
Model endless_model(const Workload& workload, const Recipe& recipe, const FeatureSet& features);

/// What stands for the output of that model's encoder, where the decoder runs alone.
struct Encoding {
  Index batch;
  Index frames;
  Index width;
  std::vector<float> values;
};

Encoding random_encoding(const Workload& workload, const Recipe& recipe);

const ParameterTable::Entry& parameter_named(const Model& model, const std::string& name);

}  // namespace ocd::bench
