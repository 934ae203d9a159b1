// ocd prepare CORPUS SOURCE OUT
#include <CLI/CLI.hpp>

#include <iostream>
#include <memory>
#include <string>

#include "host/common/error.hpp"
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

Examples:
  ocd prepare fsdd free-spoken-digit-dataset data/digits
  ocd prepare librispeech LibriSpeech data/librispeech
  ocd prepare wsj kaldi/egs/wsj/s5/data data/wsj --run-commands)";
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
  add("--test-long", options.test_long, "Strings of 14 digits, for test-long.jsonl", counts);
  add("--sample-rate", options.sample_rate, "Of the audio that is written, in Hz",
      CLI::Range(1000, 192'000));
}

void add_corpus_flags(CLI::App& command, PrepareOptions& options) {
  command
      .add_flag("--skip-bad-audio", options.skip_bad_audio,
                "Leave out missing or unreadable audio, and list it in OUT/skipped.txt")
      ->group("For an4, librispeech, commonvoice, kaldi and wsj");
  command.add_flag("--plain-text", options.plain_text, "Lower the case and remove punctuation")
      ->group("For commonvoice");
  command
      .add_flag("--run-commands", options.run_commands,
                "Run the shell commands in wav.scp, and save their audio in OUT")
      ->group("For kaldi and wsj");
  command.add_flag("--features", options.features, "Take feats.scp instead of the audio")
      ->group("For kaldi and wsj");
}

/// A flag's group in the help names the corpora that take it.
void refuse_flags_of_others(const CLI::App& command, const Corpus& corpus) {
  for (const CLI::Option* option : command.parse_order()) {
    const std::string& group = option->get_group();
    if (group.starts_with("For ") && group.find(corpus.name) == std::string::npos) {
      throw InputError(option->get_name(), " is f", group.substr(1), ", not for ", corpus.name);
    }
  }
}

void prepare(const CLI::App& command, const PrepareArguments& arguments) {
  const Corpus& corpus = find_corpus(arguments.corpus);
  refuse_flags_of_others(command, corpus);
  for (const Split& split : corpus.prepare(arguments.options)) {
    std::cout << (arguments.options.out / split.manifest_name()).string() << ": " << summary(split)
              << '\n';
  }
}

}  // namespace

void add_prepare_command(CLI::App& app) {
  const auto arguments = std::make_shared<PrepareArguments>();
  PrepareOptions& options = arguments->options;
  options.note = [](const std::string& text) { std::cerr << text << '\n'; };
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
  command->add_option("--seed", options.seed, "For fsdd's random choices")->capture_default_str();
  add_digit_string_options(*command, options.strings);
  add_corpus_flags(*command, options);
  command->footer(footer());
  command->callback([command, arguments] { prepare(*command, *arguments); });
}

}  // namespace ocd
