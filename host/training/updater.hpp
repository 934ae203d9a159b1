// Takes training steps. On a GPU a step is one copy and one graph launch: it allocates nothing and
// reads nothing back.
#pragma once

#include <map>
#include <optional>
#include <utility>

#include "host/learners/trajectory_store.hpp"
#include "host/training/batch.hpp"
#include "host/training/model.hpp"

namespace ocd {

class Updater {
 public:
  /// Takes all the memory that the longest batch could need. Keeps references to the first two
  /// arguments.
  Updater(DeviceModel& model, const SpeechSet& speech, std::vector<std::vector<Token>> references);

  /// Updates count from 1, and `drops` are the learning rate's so far. This may return before the
  /// device has done the work.
  void update(Index number, int drops = 0);

  /// Waits for the updates so far, and returns their totals since the last call.
  ops::Tally take_tally();

  std::size_t step_bytes() const { return memory_.bytes().size; }
  Adam& optimizer() { return optimizer_; }
  TrajectoryStore& trajectories() { return trajectories_; }

 private:
  struct Step;

  BatchShape shape_of(std::span<const int> chosen) const;
  View<const std::uint8_t, 1> starts_word() const;
  ops::Tally* tally() const { return static_cast<ops::Tally*>(tally_.data()); }

  DeviceModel& model_;
  Examples examples_;
  BatchOrder order_;
  Adam optimizer_;
  TrajectoryStore trajectories_;
  std::optional<Weights> noisy_;  ///< What the passes read, if there is weight noise.
  Buffer starts_word_;
  Buffer tally_;
  Buffer memory_;
  std::map<std::pair<Index, Index>, Graph> graphs_;  ///< By padded frames and reference length.
};

}  // namespace ocd
