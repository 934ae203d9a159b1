// The sampled decoder alone, forward and backward. Its loss is the cheapest: the reference's token
// at each position, which needs no oracle.

#include <cmath>
#include <numeric>

#include "bench/lone_decoder.hpp"
#include "bench/model_trial.hpp"
#include "host/learners/lesson.hpp"
#include "host/tasks/transcription.hpp"
#include "host/training/batch.hpp"

namespace ocd::bench {
namespace {

double sum_of_squares(const std::vector<float>& values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

class DecoderTrial final : public ModelTrial {
 public:
  DecoderTrial(const Workload& workload, const Recipe& recipe, DeviceKind kind)
      : ModelTrial(workload, recipe, kind),
        decoder_(device_, model_, random_encoding(workload, recipe)),
        memory_(device_, std::ref(device_), model_.recipe, decoder_,
                BatchShape{recipe.train.batch_size, workload.frames, recipe.features.mel_bins,
                           workload.characters}) {
    std::vector<int> all(data_.references.size());
    std::iota(all.begin(), all.end(), 0);
    const Examples examples{data_.speech.features, model_.normaliser(data_.speech),
                            data_.references, std::vector(all.size(), memory_->capacity)};
    memory_->batch.feed(device_, examples, all, {.seed = 1, .number = 1});
    clear_totals();
  }

  void enqueue() override {
    device_.replay(graph_, [&] {
      memory_->lesson.learn(memory_->pass, memory_->task, memory_->gradient.data,
                            memory_->tally.data);
    });
  }

  /// The norm covers the gradient of the encoding too.
  Outcome take_outcome() override {
    const ops::Tally tally = device_.download(memory_->tally).front();
    const double squares = sum_of_squares(device_.download(memory_->gradient)) +
                           sum_of_squares(device_.download(memory_->pass.d_values()));
    const auto steps = static_cast<double>(memory_->capacity * std::ssize(data_.references));
    clear_totals();
    return checked(tally, std::sqrt(squares) / steps);
  }

  const LoneDecoder& decoder() const { return decoder_; }

 private:
  struct Memory {
    Index capacity;
    Batch batch;
    LoneDecoder::Pass pass;
    Transcription task;
    Lesson lesson;
    View<float, 1> gradient;
    View<ops::Tally, 1> tally;

    Memory(ops::Arena& arena, Device& device, const Recipe& recipe, const LoneDecoder& decoder,
           const BatchShape& shape)
        : capacity(recipe.learner.cap(shape.reference_length)),
          batch(arena, shape),
          pass(arena, decoder, /*trains=*/true, {capacity}),
          task(arena, device, {batch.references.transposed(), batch.reference_lengths},
               /*starts_word=*/{}, capacity, recipe.model.general_only),
          lesson(arena, device, recipe.learner,
                 {{batch.update.data, batch.indices}, batch.caps, capacity},
                 recipe.model.general_only),
          gradient(arena.take<float>({decoder.parameter_count()})),
          tally(arena.take<ops::Tally>({1})) {}
  };

  void clear_totals() {
    device_.clear(ops::bytes_of(memory_->gradient));  // No pass writes its gaps.
    device_.clear(ops::bytes_of(memory_->tally));
  }

  LoneDecoder decoder_;
  Placed<Memory> memory_;
  Graph graph_;
};

TensorFile decoder_tensors(const ModelWork& work, DeviceKind kind) {
  const DecoderTrial trial(work.workload, work.recipe(), kind);
  TensorFile file = trial.to_tensors();
  trial.decoder().put_encoding(file);
  put_expected_roll_ins(file, work, kind);
  return file;
}

}  // namespace

ModelWork decoder_work(const Workload& workload) {
  return {"decoder/" + workload.name,
          workload,
          {{"learner.target", "gold"}},
          [=](const Recipe& recipe, DeviceKind kind) {
            return std::make_unique<DecoderTrial>(workload, recipe, kind);
          },
          decoder_tensors};
}

}  // namespace ocd::bench
