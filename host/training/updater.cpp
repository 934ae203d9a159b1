#include "host/training/updater.hpp"

#include <numeric>

#include "host/learners/lesson.hpp"
#include "host/tasks/transcription.hpp"

namespace ocd {

/// One batch's memory and passes.
struct Updater::Step {
  const Recipe& recipe;
  Index capacity;
  Batch batch;
  Recogniser::Pass pass;
  Transcription task;
  Lesson lesson;

  Step(ops::Arena& arena, const Updater& owner, const BatchShape& shape)
      : recipe(owner.model_.model().recipe),
        capacity(recipe.learner.cap(shape.reference_length)),
        batch(arena, shape),
        pass(arena, owner.model_.model().network,
             {owner.model_.device(),
              owner.noisy_ ? *owner.noisy_ : owner.model_.weights(),
              true,
              {batch.update.data, batch.of_examples(batch.indices)}},
             batch.speech(), {capacity, shape.copies},
             CtcTargets{{batch.of_examples(batch.references).transposed(),
                         batch.of_examples(batch.reference_lengths)},
                        owner.tally()}),
        task(arena, owner.model_.device(), {batch.references.transposed(), batch.reference_lengths},
             owner.starts_word(), capacity, recipe.model.general_only),
        lesson(arena, owner.model_.device(), recipe.learner,
               {{batch.update.data, batch.indices},
                batch.caps,
                capacity,
                owner.trajectories_.aggregate()},
               recipe.model.general_only) {}
};

namespace {

std::vector<Index> frame_counts(const FeatureSet& features) {
  std::vector<Index> counts(features.size());
  for (std::size_t i = 0; i < counts.size(); ++i) {
    counts[i] = features.frames(i);
  }
  return counts;
}

Examples with_references(const Model& model, const SpeechSet& speech,
                         std::vector<std::vector<Token>> references) {
  Examples examples{speech.features, model.normaliser(speech), std::move(references)};
  for (const std::vector<Token>& reference : examples.references) {
    examples.caps.push_back(model.recipe.learner.cap(std::ssize(reference)));
  }
  return examples;
}

std::vector<std::uint8_t> word_starts(const Vocabulary& vocabulary) {
  std::vector<std::uint8_t> flags;
  for (const std::string& token : vocabulary.tokens()) {
    flags.push_back(token == " " || token.starts_with("▁") ? 1 : 0);  // SentencePiece's space.
  }
  return flags;
}

}  // namespace

Updater::Updater(DeviceModel& model, const SpeechSet& speech,
                 std::vector<std::vector<Token>> references)
    : model_(model),
      examples_(with_references(model.model(), speech, std::move(references))),
      order_(frame_counts(speech.features), model.model().recipe.train.batch_size,
             model.model().recipe.seed),
      optimizer_(model.device(), model.model().recipe.adam, model.model().network.parameters()),
      trajectories_(model.device(), model.model().recipe.learner, examples_.caps),
      starts_word_(model.device().copy_of<std::uint8_t>(word_starts(model.model().vocabulary))),
      tally_(model.device().allocate(sizeof(ops::Tally))) {
  Device& device = model.device();
  device.clear(tally_.bytes());
  if (model.model().recipe.weight_noise.deviation > 0) {
    noisy_.emplace(device, model.model().weights);
  }
  std::vector<int> all(speech.features.size());
  std::iota(all.begin(), all.end(), 0);
  BatchShape largest = shape_of(all);
  largest.size = order_.batch_size();
  memory_ = device.allocate(ops::bytes_for<Step>(*this, largest));
  device.reserve_feed(ops::bytes_for<Batch>(largest));
}

BatchShape Updater::shape_of(std::span<const int> chosen) const {
  BatchShape shape = BatchShape::of(model_.device(), examples_, chosen);
  shape.copies = model_.model().recipe.learner.copies().size();
  return shape;
}

View<const std::uint8_t, 1> Updater::starts_word() const {
  return {static_cast<const std::uint8_t*>(starts_word_.data()),
          {model_.model().vocabulary.size()}};
}

void Updater::update(Index number, int drops) {
  Device& device = model_.device();
  const std::span<const int> chosen = order_.batch(number);
  const BatchShape shape = shape_of(chosen);
  ops::Arena arena(memory_.bytes(), "training");
  Step step(arena, *this, shape);
  arena.check();
  const Recipe& recipe = step.recipe;
  step.batch.feed(device, examples_, chosen,
                  {static_cast<std::uint32_t>(recipe.seed), static_cast<std::uint32_t>(number),
                   recipe.schedule.at(number, drops), recipe.learner.beta_at(number),
                   recipe.weight_noise.at(number)});
  for (const int example : order_.batch(number + 1)) {
    examples_.features.prefetch(example);
  }

  device.replay(graphs_[{shape.frames, shape.reference_length}], [&] {
    const ops::Update* const update = step.batch.update.data;
    if (noisy_) {
      noisy_->assign_with_noise(model_.weights(), update);
    }
    step.lesson.learn(step.pass, step.task, optimizer_.gradient(), tally());
    optimizer_.step(model_.weights(), update, step.lesson.normaliser(), tally());
  });
}

ops::Tally Updater::take_tally() {
  ops::Tally totals;
  model_.device().download(&totals, tally(), sizeof(totals));
  model_.device().clear(tally_.bytes());
  return totals;
}

}  // namespace ocd
