#include "host/training/trainer.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <iomanip>

#include "host/common/counted.hpp"
#include "host/common/origin.hpp"
#include "host/training/run_folder.hpp"
#include "host/training/speech_set.hpp"
#include "host/training/updater.hpp"

namespace ocd {
namespace {

using Line = nlohmann::ordered_json;

std::vector<std::vector<Token>> references_of(const SpeechSet& set, const Vocabulary& vocabulary) {
  std::vector<std::vector<Token>> references;
  references.reserve(set.utterances.size());
  for (const Utterance& utterance : set.utterances) {
    references.push_back(with_origin(
        utterance.origin, [&] { return vocabulary.encode(utterance.text.value_or("")); }));
  }
  return references;
}

/// FNV-1a over every transcript and length. Files may move between a run and its resumption.
std::string digest_of(const SpeechSet& train, const SpeechSet& valid) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const SpeechSet* set : {&train, &valid}) {
    for (std::size_t i = 0; const std::string& text : set->texts()) {
      for (const unsigned char byte : text + '\n' + std::to_string(set->features.frames(i++))) {
        hash = (hash ^ byte) * 0x100000001b3;
      }
    }
  }
  return message(std::hex, hash);
}

void require_same_recipe(const Recipe& before, const Recipe& now) {
  for (const std::string& key : differing_keys(before, now)) {
    if (key != "train.steps" && !key.ends_with("_every")) {
      throw InputError("--resume: ", key,
                       " differs from the run's config.json; only train.steps and "
                       "the train.*_every keys may change");
    }
  }
}

std::string describe(const Device& device, const Model& model, const SpeechSet& train) {
  const Recipe& recipe = model.recipe;
  Index parameters = 0;
  for (const ParameterTable::Entry& entry : model.network.parameters().entries()) {
    parameters += entry.role == ops::Role::learned ? entry.size : 0;
  }
  constexpr const char* kPrecisions[] = {"fp32", "tf32", "bf16"};
  return message("Training ", parameters, " parameters by ", recipe.learner_name, " on ",
                 counted(std::ssize(train.utterances), "utterance"), ", with ",
                 counted(model.vocabulary.size(), "token"), "\nDevice: ", device.name(), ", in ",
                 kPrecisions[static_cast<int>(device.precision())]);
}

/// Such data can be trained on, but is seldom what the user meant.
void note_oddities(const SpeechSet& train, const SpeechSet& valid, const Vocabulary& vocabulary,
                   Progress& progress) {
  std::vector<std::string> silent;
  for (std::size_t i = 0; i < train.utterances.size(); ++i) {
    if (train.features.frames(i) == 0) {
      silent.push_back(train.utterances[i].origin);
    }
  }
  if (silent.size() == train.utterances.size()) {
    throw InputError(silent.front(),
                     ": its audio is shorter than one frame, and so is every other utterance's");
  }
  if (!silent.empty()) {
    progress.note(message("Audio shorter than one frame: ",
                          counted(std::ssize(silent), "utterance"), ", first ", silent.front()));
  }
  const std::string unseen = vocabulary.unwritable(valid.texts());
  if (!unseen.empty()) {
    progress.note(
        message("The model cannot write these validation characters, which training lacks: \"",
                unseen, '"'));
  }
}

/// The loop of updates, logs, validations and checkpoints. `state` is kept ready to be saved.
class Trainer {
 public:
  Trainer(Device& device, Checkpoint& state, const SpeechSet& train, const SpeechSet& valid,
          RunFolder& folder, Progress& progress)
      : state_(state),
        options_(state.model.recipe.train),
        valid_(valid),
        folder_(folder),
        progress_(progress),
        model_(device, state.model),
        updater_(model_, train, references_of(train, state.model.vocabulary)),
        averaged_(device, state.model),
        transcriber_(averaged_, valid) {
    if (state.step > 0) {
      updater_.optimizer().assign(state.moments);
      updater_.trajectories().assign(state.trajectories, state.model.vocabulary.size());
    }
  }

  void run() {
    folder_.begin(state_.model.recipe, state_.metrics_bytes);
    if (state_.step == 0) {
      save();
    }
    if (state_.best) {
      write_model(*state_.best);
    }
    progress_.begin(state_.step, options_.steps);
    while (state_.step < options_.steps) {
      updater_.update(++state_.step, state_.plateau.drops);
      progress_.step(state_.step);
      after_update();
    }
  }

 private:
  bool is_due(int every) const { return state_.step % every == 0; }

  void after_update() {
    const bool last = state_.step == options_.steps;
    const bool validates = is_due(options_.validate_every);
    const bool saves = last || is_due(options_.checkpoint_every);
    if (validates || saves || is_due(options_.log_every)) {
      log();
    }
    if (validates) {
      const Candidate now = validate();
      state_.best = better(now);
      if (state_.plateau.observe(state_.model.recipe.schedule, state_.step, now.character_errors)) {
        progress_.note("Validation has stopped improving, so the learning rate drops.");
      }
    }
    state_.metrics_bytes = saves ? folder_.metrics_bytes() : state_.metrics_bytes;
    if (last) {
      // An unbroken longer run would not validate here, so the checkpoint must not remember it.
      const Candidate best = validates ? *state_.best : better(validate());
      progress_.note(message("Trained in ", std::fixed, std::setprecision(1), progress_.seconds(),
                             " s. The best model, from step ", best.step, ", is ",
                             (folder_.path() / kModelFile).string()));
    }
    if (saves) {
      save();
    }
  }

  void save() {
    state_.model.weights = model_.weights().download();
    state_.moments = updater_.optimizer().download();
    state_.trajectories = updater_.trajectories().download();
    folder_.write_checkpoint(state_);
  }

  void log() {
    const ops::Tally tally = updater_.take_tally();
    if (!std::isfinite(tally.loss + tally.gradient_norms)) {
      throw std::runtime_error(
          message("the loss or its gradient stopped being finite by step ", state_.step,
                  "; what was saved before is intact. Try a lower optimizer.learning_rate"));
    }
    const double seconds = progress_.seconds();
    const TrainingReport report{state_.step,
                                tally.loss / tally.steps,
                                state_.model.recipe.schedule.at(state_.step, state_.plateau.drops),
                                tally.gradient_norms / tally.updates,
                                tally.steps / tally.reference_steps,
                                tally.capped / tally.sequences,
                                tally.targets / tally.steps,
                                tally.sequences / (seconds - timed_from_)};
    Line line{{"step", report.step},
              {"loss", report.loss},
              {"learning_rate", report.learning_rate},
              {"gradient_norm", report.gradient_norm},
              {"length_ratio", report.length_ratio},
              {"capped", report.capped},
              {"set_size", report.set_size},
              {"utterances_per_second", report.utterances_per_second},
              {"seconds", seconds}};
    if (state_.model.recipe.model.ctc_weight > 0) {
      const int copies = state_.model.recipe.learner.copies().size();
      line["ctc_loss"] = tally.ctc_loss * copies / tally.reference_steps;
      line["ctc_impossible"] = std::llround(tally.ctc_impossible);
    }
    folder_.append_metrics(line.dump());
    progress_.report(report);
    timed_from_ = seconds;
  }

  /// A tie goes to the present weights, which have trained longer.
  bool is_best(const Candidate& now) const {
    const auto errors = [](const Candidate& one) {
      return std::pair(one.word_errors, one.character_errors);
    };
    return !state_.best || errors(now) <= errors(*state_.best);
  }

  const Candidate& better(const Candidate& now) const { return is_best(now) ? now : *state_.best; }

  /// Scores the averaged weights, and saves them as the model if they are the best so far.
  Candidate validate() {
    const std::vector<float> weights = updater_.optimizer().averages();
    averaged_.weights().assign(weights);
    const std::vector<Transcript> transcripts = transcriber_.best();
    const Evaluation evaluation = evaluate(valid_.utterances, transcripts);
    Candidate now{evaluation.rates.words.errors(), evaluation.rates.characters.errors(),
                  state_.step, weights};
    const bool wins = is_best(now);
    if (wins) {
      write_model(now);
    }
    const nlohmann::json rates = to_json(evaluation.rates);
    folder_.append_metrics(Line{
        {"step", state_.step},
        {"valid_wer", rates["wer"]},
        {"valid_cer", rates["cer"]},
        {"valid_capped", evaluation.capped},
        {"best", wins}}.dump());
    const std::size_t sample = state_.step / options_.validate_every % transcripts.size();
    progress_.report({state_.step, evaluation, wins, valid_.utterances[sample].text.value_or(""),
                      transcripts[sample].text});
    timed_from_ = progress_.seconds();
    return now;
  }

  void write_model(const Candidate& candidate) {
    Model model = state_.model;
    model.weights = candidate.weights;
    folder_.write_model(model);
  }

  Checkpoint& state_;
  const TrainOptions& options_;
  const SpeechSet& valid_;
  RunFolder& folder_;
  Progress& progress_;
  DeviceModel model_;
  Updater updater_;
  DeviceModel averaged_;
  Transcriber transcriber_;
  double timed_from_ = 0;
};

}  // namespace

void train(const TrainingJob& job, Progress& progress) {
  const Recipe& recipe = job.recipe;
  RunFolder folder(job.out, job.resume);
  std::optional<Checkpoint> state = folder.read_checkpoint();
  if (const std::optional<Recipe> before = state ? state->model.recipe : folder.read_config()) {
    require_same_recipe(*before, recipe);
  }
  if (state && state->step >= recipe.train.steps) {
    progress.note(message("The run has already reached step ", state->step, '.'));
    return;
  }

  std::vector<Utterance> lists[] = {read_transcribed(job.train), read_transcribed(job.valid)};
  Device device = open_device(job.device, recipe);
  const Origins origins = state ? Origins{} : Origins::read(job.start, recipe);
  const auto train = SpeechSet::cached(job.train, std::move(lists[0]), recipe.features, progress);
  const auto valid = SpeechSet::cached(job.valid, std::move(lists[1]), recipe.features, progress);
  const std::string digest = digest_of(train, valid);
  if (!state) {
    state = {.model = first_model(recipe, origins, train, progress), .data_digest = digest};
  } else if (state->data_digest != digest) {
    throw InputError("--resume: the training or validation data is not what the run began with");
  }
  state->model.recipe = recipe;
  note_oddities(train, valid, state->model.vocabulary, progress);
  progress.note(describe(device, state->model, train));
  Trainer(device, *state, train, valid, folder, progress).run();
}

}  // namespace ocd
