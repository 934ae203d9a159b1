// A recogniser with all that it needs to transcribe, as a run's model.safetensors stores it.
#pragma once

#include <filesystem>
#include <vector>

#include "host/data/normalisation.hpp"
#include "host/data/vocabulary.hpp"
#include "host/training/recipe.hpp"
#include "host/training/speech_set.hpp"
#include "host/training/tensor_file.hpp"

namespace ocd {

struct Model {
  Recipe recipe;
  Vocabulary vocabulary;
  FeatureStatistics statistics;  ///< Of all the training data.
  Recogniser network;
  std::vector<float> weights;
  bool reads_archives = false;  ///< Whether it learned from ready features, and not from audio.

  /// With the seed's random weights.
  static Model untrained(const Recipe& recipe, const Vocabulary& vocabulary,
                         const FeatureStatistics& statistics);

  /// `path` is a model file, or a run's folder.
  static Model read(const std::filesystem::path& path);

  static Model from_tensors(const TensorFile& file);
  TensorFile to_tensors() const;

  /// Throws InputError if an utterance is not of the kind that the model learned from.
  Normaliser normaliser(const SpeechSet& speech) const;
};

constexpr const char* kModelFile = "model.safetensors";

/// A model's numbers on a device.
class DeviceModel {
 public:
  /// Keeps references to both.
  DeviceModel(Device& device, const Model& model)
      : device_(device), model_(model), weights_(device, model.weights) {}

  Device& device() const { return device_; }
  const Model& model() const { return model_; }
  Weights& weights() { return weights_; }
  const Weights& weights() const { return weights_; }

 private:
  Device& device_;
  const Model& model_;
  Weights weights_;
};

/// The device that a recipe runs on. With no `kind`, a GPU if there is one.
Device open_device(std::optional<DeviceKind> kind, const Recipe& recipe);

}  // namespace ocd
