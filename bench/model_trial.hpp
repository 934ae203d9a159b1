// What step_bench's cases are made of.
#pragma once

#include <functional>
#include <memory>

#include "bench/workload.hpp"
#include "ops/model/tally.hpp"

namespace ocd::bench {

struct Outcome {
  double loss = 0;  ///< Of one step of one sequence.
  double gradient_norm = 0;
};

/// Work on one batch, to be done again and again.
class ModelTrial {
 public:
  ModelTrial(const Workload& workload, const Recipe& recipe, DeviceKind kind);
  virtual ~ModelTrial() = default;

  /// May return before the device has done the work.
  virtual void enqueue() = 0;

  /// Of the calls since the last. Throws unless every sequence took all its steps.
  virtual Outcome take_outcome() = 0;

  Outcome run_once();
  Device& device() { return device_; }

  /// A model file that also holds the batch's references.
  TensorFile to_tensors() const;

 protected:
  /// Throws unless the roll-ins took all their steps and the results are finite.
  static Outcome checked(const ops::Tally& tally, double gradient_norm);

  Data data_;
  Model model_;
  Device device_;
};

/// Something that each strategy can do, and that a peer can repeat.
struct ModelWork {
  std::string name;  ///< FAMILY/WORKLOAD/...
  Workload workload;
  Choices choices;
  std::function<std::unique_ptr<ModelTrial>(const Recipe&, DeviceKind)> prepare;
  /// The weights, the inputs, and the results that the peer must reproduce. Null with no peer.
  TensorFile (*to_tensors)(const ModelWork&, DeviceKind);

  /// `overrides` come before the work's own choices.
  Recipe recipe(Choices overrides = {}) const;
  /// In fp32, under the general strategy.
  Recipe plain_recipe(Choices overrides = {}) const;
};

/// Adds the loss and the gradient's norm of two roll-ins in which nothing is random.
void put_expected_roll_ins(TensorFile& file, const ModelWork& work, DeviceKind kind);

ModelWork step_work(const Workload& workload, const std::string& learner);
ModelWork decoder_work(const Workload& workload);
ModelWork beam_work(const Workload& workload);

}  // namespace ocd::bench
