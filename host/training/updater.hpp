// Takes training steps. On a GPU a step is one copy and one graph launch: it allocates nothing and
// reads nothing back.
#pragma once

#include <map>
#include <utility>

#include "host/training/batch.hpp"
#include "host/training/model.hpp"

namespace ocd {

class Updater {
 public:
  /// Takes all the memory that the longest batch could need. Keeps references to the first two
  /// arguments.
  Updater(DeviceModel& model, const FeatureSet& features,
          std::vector<std::vector<Token>> references);

  /// Updates count from 1. This may return before the device has done the work.
  void update(Index number);

  /// Waits for the updates so far, and returns their totals since the last call.
  ops::Tally take_tally();

  Adam& optimizer() { return optimizer_; }

 private:
  DeviceModel& model_;
  Examples examples_;
  BatchOrder order_;
  Adam optimizer_;
  Buffer tally_;
  Buffer memory_;
  std::map<std::pair<Index, Index>, Graph> graphs_;  ///< By padded frames and reference length.
};

}  // namespace ocd
