#include "host/training/transcriber.hpp"

#include <algorithm>
#include <numeric>

#include "host/data/text.hpp"
#include "host/learners/beam_search.hpp"

namespace ocd {

/// One batch's memory and passes.
struct Transcriber::Decoding {
  Batch batch;
  Recogniser::Pass pass;
  BeamSearch beams;
  // For one path through each utterance.
  ops::Trajectory trajectory;
  View<Token, 2> script;

  Decoding(ops::Arena& arena, const DeviceModel& model, const BatchShape& shape,
           const DecoderRows& rows, const ops::BeamOptions& options)
      : batch(arena, shape),
        pass(arena, model.model().network, {model.device(), model.weights(), false, {}},
             batch.speech(), rows),
        beams(arena, model.device(), options, batch.caps, rows.capacity,
              model.model().vocabulary.size()),
        trajectory(take_trajectory(arena, rows.capacity, shape.size)),
        script(arena.take<Token>({rows.capacity, shape.size})) {}
};

namespace {

constexpr Index kBatchRows = 256;
constexpr std::size_t kBatchBytes = std::size_t{1} << 29;

Examples with_caps(const Model& model, const SpeechSet& speech) {
  const Recipe& recipe = model.recipe;
  Examples examples{speech.features, model.normaliser(speech)};
  for (std::size_t i = 0; i < speech.features.size(); ++i) {
    const double seconds =
        static_cast<double>(speech.features.frames(i)) * recipe.features.hop_ms / 1000;
    examples.caps.push_back(static_cast<Index>(seconds * recipe.decode.tokens_per_second) +
                            recipe.decode.extra_tokens);
  }
  return examples;
}

}  // namespace

std::vector<Transcript> best_of(const std::vector<std::vector<ScoredTranscript>>& lists) {
  std::vector<Transcript> best(lists.size());
  std::ranges::transform(lists, best.begin(),
                         [](const auto& list) -> Transcript { return list.front(); });
  return best;
}

Transcriber::Transcriber(const DeviceModel& model, const SpeechSet& speech)
    : model_(model), examples_(with_caps(model.model(), speech)) {}

void Transcriber::run_batch(std::span<const int> chosen, const ops::BeamOptions& options,
                            bool keeps_history, const Decode& decode) {
  Device& device = model_.device();
  const BatchShape shape = BatchShape::of(device, examples_, chosen);
  const DecoderRows rows{examples_.caps[chosen.front()], options.width, keeps_history};
  const std::size_t bytes = ops::bytes_for<Decoding>(model_, shape, rows, options);
  if (bytes > kBatchBytes && chosen.size() > 1) {
    run_batch(chosen.first(chosen.size() / 2), options, keeps_history, decode);
    run_batch(chosen.subspan(chosen.size() / 2), options, keeps_history, decode);
    return;
  }
  if (bytes > memory_.bytes().size) {
    memory_ = {};
    memory_ = device.allocate(bytes);
  }
  ops::Arena arena(memory_.bytes(), "decoding");
  Decoding decoding(arena, model_, shape, rows, options);
  decoding.batch.feed(device, examples_, chosen);
  decode(decoding, chosen);
}

void Transcriber::for_each_batch(const ops::BeamOptions& options, const Decode& decode) {
  const FeatureSet& features = examples_.features;
  std::vector<int> order(features.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int i) { return features.frames(i); });
  // Audio too short for one frame holds no speech, and keeps its empty transcript.
  std::erase_if(order, [&](int i) { return features.frames(i) == 0; });
  const Index room = std::max<Index>(kBatchRows / options.width, 1);
  for (std::span<const int> rest = order; !rest.empty();) {
    // A batch is padded to its longest, so it takes none that is under half as long.
    const auto alike = std::ranges::count_if(
        rest.first(std::min(room, std::ssize(rest))),
        [&](int i) { return 2 * features.frames(i) >= features.frames(rest.front()); });
    run_batch(rest.first(alike), options, false, decode);
    rest = rest.subspan(alike);
  }
}

Transcript Transcriber::transcript_of(std::vector<Token> actions) const {
  return {normalize_text(model_.model().vocabulary.decode(actions)),
          actions.back() != ops::kEndToken, std::move(actions)};
}

std::vector<Transcript> Transcriber::best(const ops::BeamOptions& options) {
  if (options.width > 1 || options.min_length > 0) {
    return best_of(search(options));
  }
  std::vector<Transcript> transcripts(examples_.features.size());
  // The roll-in gives what a beam of 1 does, and on a GPU it may be a single kernel.
  Device& device = model_.device();
  for_each_batch(options, [&](Decoding& decoding, std::span<const int> chosen) {
    roll_in(device, decoding.pass, {decoding.trajectory}, decoding.batch.caps);
    const std::vector<Token> all = device.download(decoding.trajectory.actions);
    for (std::size_t row = 0;
         const std::int32_t steps : device.download(decoding.trajectory.steps)) {
      std::vector<Token> actions(steps);
      for (std::size_t step = 0; step < actions.size(); ++step) {
        actions[step] = all[(step + 1) * chosen.size() + row];
      }
      transcripts[chosen[row++]] = transcript_of(std::move(actions));
    }
  });
  return transcripts;
}

std::vector<std::vector<ScoredTranscript>> Transcriber::search(const ops::BeamOptions& options) {
  std::vector<std::vector<ScoredTranscript>> lists(examples_.features.size());
  // Several sequences of tokens can spell one text, so a list starts from all that the beam holds.
  ops::BeamOptions generous = options;
  generous.best = options.best > 1 ? std::max(options.best, options.width) : 1;
  for_each_batch(generous, [&](Decoding& decoding, std::span<const int> chosen) {
    for (std::size_t row = 0;
         const std::vector<Hypothesis>& found : decoding.beams(decoding.pass)) {
      std::vector<ScoredTranscript>& list = lists[chosen[row++]];
      for (const auto& [actions, log_probability, score] : found) {
        Transcript transcript = transcript_of(actions);
        if (std::ssize(list) < options.best &&
            std::ranges::count(list, transcript.text, &Transcript::text) == 0) {
          list.push_back({std::move(transcript), log_probability, score});
        }
      }
    }
  });
  for (std::vector<ScoredTranscript>& list : lists) {
    list.resize(std::max<std::size_t>(list.size(), 1));
  }
  return lists;
}

std::vector<std::vector<float>> Transcriber::attention(int utterance,
                                                       const Transcript& transcript) {
  std::vector<std::vector<float>> rows;
  if (transcript.actions.empty()) {
    return rows;
  }
  Device& device = model_.device();
  run_batch({&utterance, 1}, {}, true, [&](Decoding& decoding, std::span<const int> /*chosen*/) {
    std::vector<Token> script = transcript.actions;
    script.resize(decoding.script.size(), ops::kEndToken);
    device.upload(decoding.script.data, script.data(), ops::bytes_of(decoding.script).size);
    roll_in(device, decoding.pass, {decoding.trajectory, decoding.script}, decoding.batch.caps);
    const Index frames = device.download(decoding.pass.encoded_lengths()).front();
    for (Index step = 0; step < std::ssize(transcript.actions); ++step) {
      rows.push_back(device.download(decoding.pass.attention()[step][0].slice(0, 0, frames)));
    }
  });
  return rows;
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
