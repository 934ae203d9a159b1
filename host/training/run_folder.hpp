// The files of one training run.
//
//   config.json                       every setting, resolved
//   metrics.jsonl                     a line for each log and each validation
//   model.safetensors                 the best model so far
//   checkpoint.safetensors            all that --resume needs, from step 0 on
//   checkpoint.previous.safetensors   the one before
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "host/data/descriptor.hpp"
#include "host/training/model.hpp"

namespace ocd {

constexpr const char* kCheckpointFile = "checkpoint.safetensors";
constexpr const char* kPreviousCheckpointFile = "checkpoint.previous.safetensors";

/// A model with its validation errors. Fewer word errors win, then fewer character errors.
struct Candidate {
  Index word_errors = 0;
  Index character_errors = 0;
  Index step = 0;
  std::vector<float> weights;
};

struct Checkpoint {
  Model model;
  Index step = 0;
  std::string data_digest;   ///< Tells whether a resumed run has the same data.
  std::string start_digest;  ///< And the same starting point.
  Adam::Moments moments;
  std::optional<Candidate> best;  ///< Of the scheduled validations.
  Index metrics_bytes = 0;        ///< How much of metrics.jsonl the steps so far wrote.
  Plateau plateau;
  std::vector<float> trajectories;  ///< Aggregated DAgger's.
};

class RunFolder {
 public:
  /// Throws InputError if the folder is in use by another process, or holds anything but, with
  /// `resume`, an earlier run. Until `begin`, it is left as it was found.
  RunFolder(std::filesystem::path path, bool resume);
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  /// The latest, or none if training never began here. Throws InputError if that is damaged, or if
  /// starting afresh would destroy a model.
  std::optional<Checkpoint> read_checkpoint() const;

  /// That of the run which is here already, if any.
  std::optional<Recipe> read_config() const;

  /// Writes the config, and cuts the metrics back to their first `metrics_bytes`.
  void begin(const Recipe& recipe, Index metrics_bytes);

  void append_metrics(const std::string& line);
  Index metrics_bytes() const;
  void write_model(const Model& model) const;
  void write_checkpoint(const Checkpoint& checkpoint) const;

 private:
  std::filesystem::path path_;
  bool created_ = false;
  std::optional<Descriptor> lock_;
};

}  // namespace ocd
