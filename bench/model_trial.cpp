#include "bench/model_trial.hpp"

#include <cmath>
#include <tuple>

#include "host/common/error.hpp"

namespace ocd::bench {

ModelTrial::ModelTrial(const Workload& workload, const Recipe& recipe, DeviceKind kind)
    : data_(random_batch(workload, recipe)),
      model_(endless_model(workload, recipe, data_.speech.features)),
      device_(open_device(kind, recipe)) {}

Outcome ModelTrial::run_once() {
  enqueue();
  return take_outcome();
}

TensorFile ModelTrial::to_tensors() const {
  std::vector<float> tokens;
  for (const std::vector<Token>& reference : data_.references) {
    tokens.insert(tokens.end(), reference.begin(), reference.end());
  }
  TensorFile file = model_.to_tensors();
  file.put("batch.references", {std::ssize(data_.references), std::ssize(data_.references.front())},
           tokens);
  return file;
}

Outcome ModelTrial::checked(const ops::Tally& tally, double gradient_norm) {
  if (tally.steps != tally.reference_steps) {
    throw std::runtime_error(
        message("expected ", tally.reference_steps, " steps in all, found ", tally.steps));
  }
  if (!std::isfinite(tally.loss + gradient_norm)) {
    throw std::runtime_error("the loss or its gradient is not finite");
  }
  return {tally.loss / tally.steps, gradient_norm};
}

Recipe ModelWork::recipe(Choices overrides) const {
  overrides.insert(choices.begin(), choices.end());
  return workload.recipe(overrides);
}

Recipe ModelWork::plain_recipe(Choices overrides) const {
  overrides.insert({{"precision", "fp32"}, {"strategy", "general"}});
  return recipe(std::move(overrides));
}

void put_expected_roll_ins(TensorFile& file, const ModelWork& work, DeviceKind kind) {
  for (const auto& [name, key, choice] :
       {std::tuple{"expected.teacher_forced", "learner.name", "mle"},
        std::tuple{"expected.greedy", "learner.roll_in", "greedy"}}) {
    Recipe exact = work.plain_recipe({{key, choice}});
    exact.model.encoder.dropout = 0;
    const Outcome outcome = work.prepare(exact, kind)->run_once();
    file.put(name, {2},
             {{static_cast<float>(outcome.loss), static_cast<float>(outcome.gradient_norm)}});
  }
}

}  // namespace ocd::bench
