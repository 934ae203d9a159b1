// ocd train RECIPE --train FILE --valid FILE --out RUN [OPTION]...
#include <memory>

#include "host/training/trainer.hpp"
#include "tools/ocd/commands.hpp"
#include "tools/ocd/model_commands.hpp"

namespace ocd {
namespace {

constexpr const char* kTrainFooter =
    R"(The log's `length` is roll-in length over reference length, `capped` the share of roll-ins that
were cut off, and `set` the mean number of optimal tokens. OCD has taken off when they near 1, 0
and 1.

Example:
  ocd train digits --train data/train.jsonl --valid data/valid.jsonl --out runs/mle \
      --set learner.name=mle --set learner.smoothing=0.1

Keys, each with the value that it has where a recipe leaves it out:
)";

struct TrainArguments {
  RecipeArguments recipe;
  TrainingJob job;
};

}  // namespace

void add_train_command(CLI::App& app) {
  const auto arguments = std::make_shared<TrainArguments>();
  TrainingJob& job = arguments->job;
  CLI::App* command = app.add_subcommand("train", "Train a model, and keep the best on validation");
  add_path_option(*command, "--train", job.train, "FILE", "Manifest to learn from")->required();
  add_path_option(*command, "--valid", job.valid, "FILE", "Manifest that picks the best model")
      ->required();
  add_path_option(*command, "--out", job.out, "RUN",
                  "New folder for the config, log, model and checkpoint")
      ->required();
  add_training_options(*command, arguments->recipe, job);
  command->add_flag("--resume", job.resume, "Continue from the run's checkpoint, if it has one");
  command->footer([] { return kTrainFooter + describe_settings(); });
  command->callback([arguments] {
    arguments->job.recipe = load_recipe(arguments->recipe.name, arguments->recipe.assignments);
    Progress progress = standard_error_progress();
    train(arguments->job, progress);
  });
}

}  // namespace ocd
