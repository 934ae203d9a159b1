// A whole training step, from gathering the batch to the optimiser.

#include <algorithm>

#include "bench/model_trial.hpp"
#include "host/common/error.hpp"
#include "host/training/updater.hpp"

namespace ocd::bench {
namespace {

class StepTrial final : public ModelTrial {
 public:
  StepTrial(const Workload& workload, const Recipe& recipe, DeviceKind kind)
      : ModelTrial(workload, recipe, kind),
        loaded_(device_, model_),
        updater_(loaded_, data_.speech, data_.references) {}

  void enqueue() override { updater_.update(++number_); }

  Outcome take_outcome() override {
    const ops::Tally tally = updater_.take_tally();
    return checked(tally, tally.gradient_norms / tally.updates);
  }

  void put_frames(TensorFile& file) const {
    const FeatureSet& features = data_.speech.features;
    std::vector<float> frames;
    for (std::size_t row = 0; row < features.size(); ++row) {
      std::ranges::copy(features[row], std::back_inserter(frames));
    }
    file.put("batch.frames", {std::ssize(features), features.frames(0), features.bins()}, frames);
  }

 private:
  DeviceModel loaded_;
  Updater updater_;
  Index number_ = 0;
};

TensorFile step_tensors(const ModelWork& work, DeviceKind kind) {
  const StepTrial trial(work.workload, work.recipe(), kind);
  TensorFile file = trial.to_tensors();
  trial.put_frames(file);
  put_expected_roll_ins(file, work, kind);
  return file;
}

}  // namespace

ModelWork step_work(const Workload& workload, const std::string& learner) {
  return {message("step/", workload.name, '/', learner),
          workload,
          {{"learner.name", learner}},
          [=](const Recipe& recipe, DeviceKind kind) {
            return std::make_unique<StepTrial>(workload, recipe, kind);
          },
          learner == "ocd" ? step_tensors : nullptr};
}

}  // namespace ocd::bench
