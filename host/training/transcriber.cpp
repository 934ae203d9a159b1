#include "host/training/transcriber.hpp"

#include <algorithm>
#include <numeric>

#include "host/data/text.hpp"
#include "host/training/batch.hpp"

namespace ocd {
namespace {

constexpr Index kBatchRows = 256;
constexpr Index kBatchFrames = 65536;

/// One batch's memory and passes.
struct Decoding {
  Batch batch;
  ops::Trajectory trajectory;
  Recogniser::Pass pass;

  Decoding(ops::Arena& arena, const DeviceModel& model, const BatchShape& shape, Index capacity)
      : batch(arena, shape),
        trajectory(take_trajectory(arena, capacity, shape.size)),
        pass(arena, model.model().network, {model.device(), model.weights(), false, {}},
             {batch.frames, batch.frame_counts, model.statistics()}, capacity) {}
};

Examples with_caps(const FeatureSet& features, const Recipe& recipe) {
  Examples examples{features};
  for (std::size_t i = 0; i < features.size(); ++i) {
    const double seconds = static_cast<double>(features.frames(i)) * recipe.features.hop_ms / 1000;
    examples.caps.push_back(static_cast<Index>(seconds * recipe.decode.tokens_per_second) +
                            recipe.decode.extra_tokens);
  }
  return examples;
}

void read_transcripts(const DeviceModel& model, const ops::Trajectory& trajectory,
                      std::span<const int> chosen, std::vector<Transcript>& transcripts) {
  const std::vector<Token> actions = model.device().download(trajectory.actions);
  const std::vector<std::int32_t> steps = model.device().download(trajectory.steps);
  for (std::size_t row = 0; row < chosen.size(); ++row) {
    std::vector<Token> tokens(steps[row]);
    for (std::size_t step = 0; step < tokens.size(); ++step) {
      tokens[step] = actions[(step + 1) * chosen.size() + row];
    }
    transcripts[chosen[row]] = {normalize_text(model.model().vocabulary.decode(tokens)),
                                tokens.back() != ops::kEndToken};
  }
}

}  // namespace

std::vector<Transcript> Transcriber::operator()(const FeatureSet& features) {
  Device& device = model_.device();
  const Examples examples = with_caps(features, model_.model().recipe);
  std::vector<int> order(features.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int i) { return features.frames(i); });

  std::vector<Transcript> transcripts(features.size());
  // Audio too short for one frame holds no speech, and keeps its empty transcript.
  std::erase_if(order, [&](int i) { return features.frames(i) == 0; });
  for (std::span<const int> rest = order; !rest.empty();) {
    const Index room =
        std::clamp<Index>(kBatchFrames / features.frames(rest.front()), 1, kBatchRows);
    const std::span<const int> chosen = rest.first(std::min(room, std::ssize(rest)));
    rest = rest.subspan(chosen.size());
    const BatchShape shape = BatchShape::of(device, examples, chosen);
    const Index capacity = examples.caps[chosen.front()];

    if (const std::size_t bytes = ops::bytes_for<Decoding>(model_, shape, capacity);
        bytes > memory_.bytes().size) {
      memory_ = {};
      memory_ = device.allocate(bytes);
    }
    ops::Arena arena(memory_.bytes(), "decoding");
    Decoding decoding(arena, model_, shape, capacity);
    decoding.batch.feed(device, examples, chosen);
    roll_in(device, decoding.pass, {.roll_in = RollIn::greedy, .trajectory = decoding.trajectory},
            decoding.batch.caps);
    read_transcripts(model_, decoding.trajectory, chosen, transcripts);
  }
  return transcripts;
}

Evaluation evaluate(const std::vector<Utterance>& utterances,
                    const std::vector<Transcript>& transcripts) {
  Evaluation evaluation{.utterances = std::ssize(utterances)};
  for (std::size_t i = 0; i < utterances.size(); ++i) {
    evaluation.rates.add(utterances[i].text.value_or(""), transcripts[i].text);
    evaluation.capped += transcripts[i].capped ? 1 : 0;
  }
  return evaluation;
}

}  // namespace ocd
