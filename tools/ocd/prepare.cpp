// ocd prepare CORPUS SOURCE OUT
#include <CLI/CLI.hpp>

#include <iostream>
#include <memory>
#include <string>

#include "host/data/corpora/corpus.hpp"
#include "ops/message.hpp"
#include "tools/ocd/commands.hpp"

namespace ocd {
namespace {

struct PrepareArguments {
  std::string corpus;
  PrepareOptions options;
};

std::string footer() {
  std::string text = "Corpora:\n";
  for (const Corpus& corpus : corpora()) {
    text += message("  ", corpus.name, ": ", corpus.description, '\n');
  }
  return text + R"(
A second run replaces what the first wrote in OUT, and touches no other file.

Example:
  ocd prepare fsdd free-spoken-digit-dataset data/digits)";
}

void add_digit_string_options(CLI::App& command, DigitStringOptions& options) {
  const auto add = [&](const char* flag, int& value, const char* help, const CLI::Range& range) {
    command.add_option(flag, value, help)
        ->check(range.description(""))
        ->capture_default_str()
        ->group("For fsdd");
  };
  const CLI::Range counts(0, 10'000'000);
  add("--train", options.train, "Strings to train on", counts);
  add("--valid", options.valid, "Strings to validate on", counts);
  add("--test", options.test, "Strings to test on", counts);
  add("--sample-rate", options.sample_rate, "Of the audio that is written, in Hz",
      CLI::Range(1000, 192'000));
}

void prepare(const PrepareArguments& arguments) {
  for (const Split& split : find_corpus(arguments.corpus).prepare(arguments.options)) {
    std::cout << (arguments.options.out / split.manifest_name()).string() << ": " << summary(split)
              << '\n';
  }
}

}  // namespace

void add_prepare_command(CLI::App& app) {
  const auto arguments = std::make_shared<PrepareArguments>();
  PrepareOptions& options = arguments->options;
  CLI::App* command =
      app.add_subcommand("prepare", "Turn a corpus into train.jsonl, valid.jsonl and test.jsonl");
  command->add_option("CORPUS", arguments->corpus, "One of the corpora below")
      ->required()
      ->type_name("NAME");
  command->add_option("SOURCE", options.source, "Where the corpus is")
      ->required()
      ->type_name("FOLDER");
  command->add_option("OUT", options.out, "Where to write the manifests and any new audio")
      ->required()
      ->type_name("FOLDER");
  command->add_option("--seed", options.seed, "For the random choices")->capture_default_str();
  add_digit_string_options(*command, options.strings);
  command->footer(footer());
  command->callback([arguments] { prepare(*arguments); });
}

}  // namespace ocd
