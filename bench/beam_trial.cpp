// Beam search from a fixed encoding, up to the best hypotheses on the host. Every search is cut off
// after as many steps as a reference has.

#include "bench/lone_decoder.hpp"
#include "bench/model_trial.hpp"
#include "host/learners/beam_search.hpp"

namespace ocd::bench {
namespace {

constexpr ops::BeamOptions kSearch{.width = 16};

class BeamTrial final : public ModelTrial {
 public:
  BeamTrial(const Workload& workload, const Recipe& recipe, DeviceKind kind)
      : ModelTrial(workload, recipe, kind),
        steps_(workload.characters + 1),
        decoder_(device_, model_, random_encoding(workload, recipe)),
        caps_(device_.copy_of<std::int32_t>(std::vector(data_.references.size(), steps_))),
        memory_(device_, std::ref(*this)) {}

  void enqueue() override { found_ = memory_->search(memory_->pass); }

  /// The loss is that of the best hypotheses.
  Outcome take_outcome() override {
    ops::Tally tally;
    for (const std::vector<Hypothesis>& list : found_) {
      tally.loss -= list.at(0).log_probability;
      tally.steps += static_cast<double>(list.at(0).actions.size());
      tally.reference_steps += steps_;
    }
    return checked(tally, 0);
  }

  void put_search(TensorFile& file) const {
    std::vector<float> scores;
    scores.reserve(found_.size());
    for (const std::vector<Hypothesis>& list : found_) {
      scores.push_back(list.at(0).score);
    }
    decoder_.put_encoding(file);
    file.put("search.width", {1}, {{static_cast<float>(kSearch.width)}});
    file.put("search.length_exponent", {1}, {&kSearch.length_exponent, 1});
    file.put("expected.scores", {std::ssize(scores)}, scores);
  }

 private:
  struct Memory {
    LoneDecoder::Pass pass;
    BeamSearch search;

    Memory(ops::Arena& arena, BeamTrial& owner)
        : pass(arena, owner.decoder_, /*trains=*/false, {owner.steps_, kSearch.width}),
          search(arena, owner.device_, kSearch,
                 {static_cast<const std::int32_t*>(owner.caps_.data()),
                  {std::ssize(owner.data_.references)}},
                 owner.steps_, owner.model_.vocabulary.size()) {}
  };

  std::int32_t steps_;
  LoneDecoder decoder_;
  Buffer caps_;
  Placed<Memory> memory_;
  std::vector<std::vector<Hypothesis>> found_;
};

TensorFile beam_tensors(const ModelWork& work, DeviceKind kind) {
  BeamTrial trial(work.workload, work.plain_recipe(), kind);
  trial.run_once();
  TensorFile file = trial.to_tensors();
  trial.put_search(file);
  return file;
}

}  // namespace

ModelWork beam_work(const Workload& workload) {
  return {"beam/" + workload.name,
          workload,
          {},
          [=](const Recipe& recipe, DeviceKind kind) {
            return std::make_unique<BeamTrial>(workload, recipe, kind);
          },
          beam_tensors};
}

}  // namespace ocd::bench
