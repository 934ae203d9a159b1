#include "host/training/trainer.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <iomanip>
#include <utility>

#include "host/common/counted.hpp"
#include "host/common/jobs.hpp"
#include "host/common/origin.hpp"
#include "host/training/run_checks.hpp"
#include "host/training/run_folder.hpp"
#include "host/training/speech_set.hpp"
#include "host/training/updater.hpp"

namespace ocd {
namespace {

using Line = nlohmann::ordered_json;

std::vector<std::vector<Token>> references_of(const SpeechSet& set, const Vocabulary& vocabulary) {
  std::vector<std::vector<Token>> references(set.utterances.size());
  run_jobs(references.size(), [&](std::size_t i) {
    const Utterance& utterance = set.utterances[i];
    references[i] = with_origin(utterance.origin,
                                [&] { return vocabulary.encode(utterance.text.value_or("")); });
  });
  return references;
}

void require_same_run(const Checkpoint& state, const TrainingJob& job,
                      const std::string& data_digest, const std::string& start_digest) {
  const auto refuse = [&](const auto&... reason) {
    throw InputError(job.out.string(), ": ", reason..., "; choose another --out");
  };
  if (state.data_digest != data_digest) {
    refuse("the training or validation data is not what the run began with");
  }
  if (state.start_digest != start_digest && (job.exact || !start_digest.empty())) {
    refuse("--init or --subwords is not what the run began with");
  }
  if (state.step > job.recipe.train.steps) {
    refuse("the run has gone past train.steps, to step ", state.step);
  }
}

std::string describe_mixture(const Recipe& recipe) {
  const Learner& learner = recipe.learner;
  if (!learner.asks_oracle() && learner.expert != Expert::gold) {
    return "";
  }
  return message("\nBeta goes from ", std::setprecision(3), learner.beta_at(1), " to ",
                 learner.beta_at(recipe.train.steps));
}

std::string describe(const Device& device, const Model& model, const SpeechSet& train,
                     std::size_t step_bytes) {
  const Recipe& recipe = model.recipe;
  Index parameters = 0;
  for (const ParameterTable::Entry& entry : model.network.parameters().entries()) {
    parameters += entry.role == ops::Role::learned ? entry.size : 0;
  }
  constexpr const char* kPrecisions[] = {"fp32", "tf32", "bf16"};
  return message("Training ", parameters, " parameters by ", recipe.learner_name, " on ",
                 counted(std::ssize(train.utterances), "utterance"), ", with ",
                 counted(model.vocabulary.size(), "token"), describe_mixture(recipe),
                 "\nDevice: ", device.name(), ", in ",
                 kPrecisions[static_cast<int>(device.precision())], ", with ",
                 (step_bytes >> 20) + 1, " MiB for the longest batch");
}

/// The loop of updates, logs, validations and checkpoints.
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
    progress.note(describe(device, state.model, train, updater_.step_bytes()));
    if (state.step > 0) {
      updater_.optimizer().assign(std::exchange(state.moments, {}));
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
    state_.moments = {};  // Three times the weights, and not read before the next save.
  }

  void log() {
    const ops::Tally tally = updater_.take_tally();
    if (!std::isfinite(tally.loss + tally.gradient_norms)) {
      throw std::runtime_error(
          message("the loss or its gradient stopped being finite by step ", state_.step,
                  "; what was saved before is intact. Try a lower optimizer.learning_rate"));
    }
    const double seconds = progress_.seconds();
    const int copies = state_.model.recipe.learner.copies().size();
    const TrainingReport report{state_.step,
                                tally.loss / tally.steps,
                                state_.model.recipe.schedule.at(state_.step, state_.plateau.drops),
                                tally.gradient_norms / tally.updates,
                                tally.steps / tally.reference_steps,
                                tally.capped / tally.sequences,
                                tally.targets / tally.steps,
                                tally.sequences / copies / (seconds - timed_from_)};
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
    with_origin(job.out.string(), [&] { require_same_recipe(*before, recipe); });
  }
  if (!state || state->step < recipe.train.steps || job.exact) {
    std::vector<Utterance> lists[] = {read_transcribed(job.train), read_transcribed(job.valid)};
    Device device = open_device(job.device, recipe);
    const Origins origins = Origins::read(job.start, recipe);
    const auto train = SpeechSet::cached(job.train, std::move(lists[0]), recipe.features, progress);
    const auto valid = SpeechSet::cached(job.valid, std::move(lists[1]), recipe.features, progress);
    if (!state) {
      state = {.model = first_model(recipe, origins, train, progress),
               .data_digest = digest_of(train, valid),
               .start_digest = digest_of(origins)};
    }
    require_same_run(*state, job, digest_of(train, valid), digest_of(origins));
    if (state->step < recipe.train.steps) {
      state->model.recipe = recipe;
      note_oddities(state->model, train, valid, progress);
      Trainer(device, *state, train, valid, folder, progress).run();
      return;
    }
  }
  progress.note(message("The run has already reached step ", state->step, '.'));
}

}  // namespace ocd
