#include "host/training/run_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <fstream>

#include "host/common/files.hpp"
#include "host/common/origin.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfigFile = "config.json";
constexpr const char* kMetricsFile = "metrics.jsonl";
constexpr const char* kTrajectories = "learner.trajectories";

Checkpoint from_tensors(const TensorFile& file) {
  Checkpoint checkpoint{Model::from_tensors(file)};
  const ParameterTable& table = checkpoint.model.network.parameters();
  checkpoint.moments = {file.get("adam.mean.", table), file.get("adam.variance.", table),
                        file.get("average.", table)};
  if (file.has(kTrajectories)) {
    checkpoint.trajectories = file.get(kTrajectories);
  }
  try {
    const auto state = nlohmann::json::parse(file.text("state"));
    state.at("step").get_to(checkpoint.step);
    state.at("data_digest").get_to(checkpoint.data_digest);
    checkpoint.start_digest = state.value("start_digest", "");
    state.at("metrics_bytes").get_to(checkpoint.metrics_bytes);
    if (const auto plateau = state.find("plateau"); plateau != state.end()) {
      checkpoint.plateau = {plateau->at("fewest_errors"), plateau->at("waited"),
                            plateau->at("drops")};
    }
    if (const auto best = state.find("best"); best != state.end()) {
      checkpoint.best = {best->at("word_errors"), best->at("character_errors"), best->at("step"),
                         file.get("best.", table)};
    }
  } catch (const nlohmann::json::exception& error) {
    throw InputError("its state is damaged: ", error.what());
  }
  return checkpoint;
}

}  // namespace

RunFolder::RunFolder(fs::path path, bool resume) : path_(std::move(path)) {
  std::error_code error;
  created_ = fs::create_directories(path_, error);
  if (error) {
    throw InputError(path_.string(), ": cannot make this folder: ", error.message());
  }
  if (!fs::is_empty(path_) && !(resume && fs::exists(path_ / kConfigFile))) {
    throw InputError(path_.string(),
                     fs::exists(path_ / kConfigFile)
                         ? ": a run is already here; add --resume to continue it,"
                         : ": this folder holds other files; empty it,",
                     " or choose another --out");
  }
  const Descriptor& lock = lock_.emplace(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError(path_.string(), ": another `ocd train` is running in this folder");
  }
}

RunFolder::~RunFolder() {
  if (created_) {
    ::rmdir(path_.c_str());  // Succeeds only if the run never began.
  }
}

std::optional<Checkpoint> RunFolder::read_checkpoint() const {
  const bool has_latest = fs::exists(path_ / kCheckpointFile);
  const bool has_previous = fs::exists(path_ / kPreviousCheckpointFile);
  if (!has_latest && !has_previous) {
    if (fs::exists(path_ / kModelFile)) {
      throw InputError(
          path_.string(),
          ": this run has a model but no checkpoint to resume from; choose another --out");
    }
    return std::nullopt;
  }
  const fs::path path = path_ / (has_latest ? kCheckpointFile : kPreviousCheckpointFile);
  try {
    const TensorFile file = TensorFile::read(path);
    return with_origin(path.string(), [&] { return from_tensors(file); });
  } catch (const InputError& error) {
    throw InputError(error.what(), has_latest && has_previous
                                       ? "; move it away to resume from the checkpoint before it"
                                       : "");
  }
}

std::optional<Recipe> RunFolder::read_config() const {
  const fs::path path = path_ / kConfigFile;
  if (!fs::exists(path)) {
    return std::nullopt;
  }
  return with_origin(path.string(), [&] { return parse_recipe(read_file(path)); });
}

void RunFolder::begin(const Recipe& recipe, Index metrics_bytes) {
  write_file_atomically(path_ / kConfigFile, to_json_text(recipe));
  const fs::path metrics = path_ / kMetricsFile;
  write_file_atomically(metrics,
                        fs::exists(metrics) ? read_file(metrics).substr(0, metrics_bytes) : "");
}

void RunFolder::append_metrics(const std::string& line) {
  std::ofstream file(path_ / kMetricsFile, std::ios::app);
  if (!(file << line << '\n' << std::flush)) {
    throw std::system_error(errno, std::generic_category(),
                            message("cannot write ", (path_ / kMetricsFile).string()));
  }
}

Index RunFolder::metrics_bytes() const {
  return static_cast<Index>(fs::file_size(path_ / kMetricsFile));
}

void RunFolder::write_model(const Model& model) const {
  model.to_tensors().write(path_ / kModelFile);
}

void RunFolder::write_checkpoint(const Checkpoint& checkpoint) const {
  const ParameterTable& table = checkpoint.model.network.parameters();
  TensorFile file = checkpoint.model.to_tensors();
  file.put("adam.mean.", table, checkpoint.moments.means);
  file.put("adam.variance.", table, checkpoint.moments.variances);
  file.put("average.", table, checkpoint.moments.averages);
  nlohmann::json state{{"step", checkpoint.step},
                       {"data_digest", checkpoint.data_digest},
                       {"start_digest", checkpoint.start_digest},
                       {"metrics_bytes", checkpoint.metrics_bytes}};
  const auto& [fewest_errors, waited, drops] = checkpoint.plateau;
  state["plateau"] = {{"fewest_errors", fewest_errors}, {"waited", waited}, {"drops", drops}};
  if (!checkpoint.trajectories.empty()) {
    file.put(kTrajectories, {std::ssize(checkpoint.trajectories)}, checkpoint.trajectories);
  }
  if (const auto& best = checkpoint.best) {
    state["best"] = {{"word_errors", best->word_errors},
                     {"character_errors", best->character_errors},
                     {"step", best->step}};
    file.put("best.", table, best->weights);
  }
  file.put_text("state", state.dump());
  if (fs::exists(path_ / kCheckpointFile)) {
    fs::rename(path_ / kCheckpointFile, path_ / kPreviousCheckpointFile);
  }
  file.write(path_ / kCheckpointFile);
}

}  // namespace ocd
