// Every setting of a run. Its JSON form nests the dotted keys that `describe_settings` lists.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/data/filterbank.hpp"
#include "host/data/normalisation.hpp"
#include "host/data/subwords.hpp"
#include "host/learners/learner.hpp"
#include "host/models/recogniser.hpp"
#include "host/training/optimizer.hpp"
#include "ops/model/beam.hpp"

namespace ocd {

struct TrainOptions {
  int steps = 1000;
  int batch_size = 16;
  int log_every = 100;
  int validate_every = 500;
  int checkpoint_every = 1000;
};

constexpr int kMaxBeam = 1024;
constexpr float kMaxLengthExponent = 2;

/// A transcript is cut off after tokens_per_second * seconds + extra_tokens steps.
struct DecodeOptions {
  float tokens_per_second = 25;
  int extra_tokens = 10;
  ops::BeamOptions beam;  ///< For `decode`, `evaluate` and `compare`. Validation is greedy.
};

struct TokenOptions {
  std::optional<SubwordKind> subwords;  ///< Empty for characters.
  int size = 1000;
};

struct Recipe {
  int seed = 1;
  std::optional<Precision> precision;  ///< Empty for bf16 on a GPU. The CPU always uses fp32.
  FeatureOptions features;
  NormalisationOptions normalisation;
  TokenOptions tokens;
  RecogniserOptions model;
  std::string_view learner_name = "ocd";
  Learner learner;
  ops::AdamOptions adam;
  Schedule schedule;
  WeightNoise weight_noise;
  TrainOptions train;
  DecodeOptions decode;
};

/// The defaults, changed by the keys of a JSON object. Throws InputError on a bad key or value.
Recipe parse_recipe(std::string_view json);

/// Reads a file, or else the built-in recipe of that name, then applies each "key=value".
Recipe load_recipe(const std::string& file_or_name, const std::vector<std::string>& assignments);

/// A row of a comparison: a name, and the "key=value" assignments that make it.
struct Variant {
  std::string name;
  std::vector<std::string> assignments;
};

/// Those that a recipe lists under "compare", in its order.
std::vector<Variant> load_variants(const std::string& file_or_name);

/// All the settings. Parsing the text gives the recipe back.
std::string to_json_text(const Recipe& recipe);

/// The dotted keys whose values differ.
std::vector<std::string> differing_keys(const Recipe& one, const Recipe& other);

/// A line for each key, with its default and its meaning.
std::string describe_settings();

}  // namespace ocd
