#include "host/training/updater.hpp"

#include <numeric>

#include "host/tasks/transcription.hpp"

namespace ocd {
namespace {

/// One batch's memory and passes.
struct Step {
  const Recipe& recipe;
  Index capacity;
  Batch batch;
  ops::Noise noise;
  Recogniser::Pass pass;
  Transcription task;
  Lesson lesson;

  Step(ops::Arena& arena, const DeviceModel& model, const BatchShape& shape)
      : recipe(model.model().recipe),
        capacity(recipe.learner.cap(shape.reference_length)),
        batch(arena, shape),
        noise{batch.update.data, batch.indices},
        pass(arena, model.model().network, {model.device(), model.weights(), true, noise},
             {batch.frames, batch.frame_counts, model.statistics()}, capacity),
        task(arena, model.device(), {batch.references.transposed(), batch.reference_lengths},
             model.model().vocabulary.size(), capacity, recipe.model.general_only),
        lesson(arena, model.device(), recipe.learner, capacity, shape.size,
               recipe.model.general_only) {}
};

std::vector<Index> frame_counts(const FeatureSet& features) {
  std::vector<Index> counts(features.size());
  for (std::size_t i = 0; i < counts.size(); ++i) {
    counts[i] = features.frames(i);
  }
  return counts;
}

}  // namespace

Updater::Updater(DeviceModel& model, const FeatureSet& features,
                 std::vector<std::vector<Token>> references)
    : model_(model),
      examples_{features, std::move(references)},
      order_(frame_counts(features), model.model().recipe.train.batch_size,
             model.model().recipe.seed),
      optimizer_(model.device(), model.model().recipe.adam, model.weights().size()),
      tally_(model.device().allocate(sizeof(ops::Tally))) {
  Device& device = model.device();
  device.clear(tally_.bytes());
  for (const std::vector<Token>& reference : examples_.references) {
    examples_.caps.push_back(model.model().recipe.learner.cap(std::ssize(reference)));
  }
  std::vector<int> all(features.size());
  std::iota(all.begin(), all.end(), 0);
  BatchShape largest = BatchShape::of(device, examples_, all);
  largest.size = order_.batch_size();
  memory_ = device.allocate(ops::bytes_for<Step>(model, largest));
  device.reserve_feed(ops::bytes_for<Batch>(largest));
}

void Updater::update(Index number) {
  Device& device = model_.device();
  const std::span<const int> chosen = order_.batch(number);
  const BatchShape shape = BatchShape::of(device, examples_, chosen);
  ops::Arena arena(memory_.bytes(), "training");
  Step step(arena, model_, shape);
  arena.check();
  const Recipe& recipe = step.recipe;
  step.batch.feed(device, examples_, chosen,
                  {static_cast<std::uint32_t>(recipe.seed), static_cast<std::uint32_t>(number),
                   recipe.schedule.at(number), recipe.learner.beta_at(number)});

  device.replay(graphs_[{shape.frames, shape.reference_length}], [&] {
    auto* const tally = static_cast<ops::Tally*>(tally_.data());
    step.lesson.learn(step.pass, step.task, step.noise, step.batch.caps, optimizer_.gradient(),
                      tally);
    optimizer_.step(model_.weights(), step.noise.update, step.lesson.normaliser(), tally);
  });
}

ops::Tally Updater::take_tally() {
  ops::Tally tally;
  model_.device().download(&tally, tally_.data(), sizeof(tally));
  model_.device().clear(tally_.bytes());
  return tally;
}

}  // namespace ocd
