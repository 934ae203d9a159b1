#pragma once

#include <filesystem>
#include <optional>

#include "host/training/first_model.hpp"
#include "host/training/progress.hpp"
#include "host/training/recipe.hpp"

namespace ocd {

struct TrainingJob {
  Recipe recipe;
  std::filesystem::path train;  ///< Manifests.
  std::filesystem::path valid;
  std::filesystem::path out;  ///< The run's folder.
  std::optional<DeviceKind> device;
  bool resume = false;
  StartingPoint start;
  /// Whether a run that is already there must be this very job's, even if it has finished.
  bool exact = false;
};

/// Checks all the input, then trains, and leaves the best model in the run's folder. A resumed run
/// gives the weights of an unbroken one, on the same device and number of threads.
void train(const TrainingJob& job, Progress& progress);

}  // namespace ocd
