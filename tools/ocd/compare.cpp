// ocd compare RECIPE --data DIR --out DIR [--learners A,B,...] [--seeds N] [OPTION]...
#include <memory>

#include "host/common/error.hpp"
#include "host/training/comparison.hpp"
#include "tools/ocd/commands.hpp"
#include "tools/ocd/model_commands.hpp"

namespace ocd {
namespace {

constexpr const char* kCompareFooter =
    R"(Prints a Markdown table of error rates: the mean and standard deviation over the seeds. Run the
same command again to continue where it stopped. A recipe's "compare" section names rows and gives
each its own settings, such as label smoothing for mle.

Example:
  ocd compare an4 --data data/an4 --out runs/an4 --learners mle,ocd --seeds 3)";

struct CompareArguments {
  RecipeArguments recipe;
  std::filesystem::path data;
  std::vector<std::string> tests;
  std::vector<std::string> learners;
  bool json = false;
  ComparisonJob comparison;
};

/// Takes from the prepared folder each manifest that has not been named.
void find_manifests(CompareArguments& arguments) {
  namespace fs = std::filesystem;
  TrainingJob& job = arguments.comparison.job;
  std::vector<fs::path>& tests = arguments.comparison.tests;
  tests.assign(arguments.tests.begin(), arguments.tests.end());
  if (!arguments.data.empty()) {
    job.train = job.train.empty() ? arguments.data / "train.jsonl" : job.train;
    job.valid = job.valid.empty() ? arguments.data / "valid.jsonl" : job.valid;
    if (tests.empty() && fs::exists(arguments.data / "test.jsonl")) {
      tests = {job.valid, arguments.data / "test.jsonl"};
    }
  }
  if (job.train.empty() || job.valid.empty()) {
    throw InputError("expected --data with a folder from `ocd prepare`, or --train and --valid");
  }
  if (tests.empty()) {
    tests = {job.valid};
  }
}

void run_compare(CompareArguments& arguments) {
  find_manifests(arguments);
  arguments.comparison.contenders =
      load_contenders(arguments.recipe.name, arguments.learners, arguments.recipe.assignments);
  Progress progress = standard_error_progress();
  const ComparisonTable table = compare(arguments.comparison, progress);
  std::cout << (arguments.json ? to_json_text(table) : to_markdown(table));
}

}  // namespace

void add_compare_command(CLI::App& app) {
  constexpr int kMaxSeeds = 1000;
  const auto arguments = std::make_shared<CompareArguments>();
  ComparisonJob& comparison = arguments->comparison;
  TrainingJob& job = comparison.job;
  CLI::App& command =
      *app.add_subcommand("compare", "Train several learners and seeds, and print one table");
  add_path_option(command, "--data", arguments->data, "DIR", "A folder that `ocd prepare` wrote");
  add_path_option(command, "--train", job.train, "FILE", "Manifest to learn from");
  add_path_option(command, "--valid", job.valid, "FILE", "Manifest that picks each best model");
  command
      .add_option("--test", arguments->tests,
                  "Manifest to score; may be repeated. By default valid and test")
      ->allow_extra_args(false)
      ->type_name("FILE");
  add_path_option(command, "--out", job.out, "DIR", "Folder for the runs")->required();
  command
      .add_option("--learners", arguments->learners,
                  "Learners, or rows that the recipe names; by default all its rows")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("A,B,...");
  command.add_option("--seeds", comparison.seeds, "Runs of each; by default 1")
      ->check(CLI::Range(1, kMaxSeeds).description(""))
      ->type_name("N");
  add_training_options(command, arguments->recipe, job);
  add_beam_option(command, comparison.beam);
  command.add_flag("--json", arguments->json, "Print JSON, with each seed's rates as fractions");
  command.footer(kCompareFooter);
  command.callback([arguments] { run_compare(*arguments); });
}

}  // namespace ocd
