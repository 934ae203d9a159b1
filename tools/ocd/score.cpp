// ocd score REFERENCE HYPOTHESIS [--alignments] [--speakers] [--against FILE] [--json] ...
#include <CLI/CLI.hpp>

#include <iostream>
#include <memory>
#include <string>

#include "host/scoring/report.hpp"
#include "tools/ocd/commands.hpp"

namespace ocd {
namespace {

constexpr const char* kScoreFooter = R"(Each file is UTF-8, in one of these formats:
  id some words                        as `ocd decode` prints, and Kaldi's `text`
  some { words / word } (id)           sclite's trn
  {"id": "id", "text": "some words"}   a manifest; a hypothesis may be in "pred_text"

All must hold the same ids, in any order. Errors are summed over the corpus. Punctuation counts,
as do the spaces between words in the CER, and case unless the costs are sclite's.

Examples:
  ocd decode runs/digits data/digits/test.jsonl > hypotheses.txt
  ocd score data/digits/test.jsonl hypotheses.txt --alignments --speakers
  ocd score data/digits/test.jsonl hypotheses.txt --against baseline.txt)";

void add_alignment_options(CLI::App& command, AlignmentOptions& options) {
  command
      .add_option_function<std::string>(
          "--costs",
          [&options](const std::string& name) {
            options.costs = name == "sclite" ? Costs::sclite : Costs::unit;
          },
          "How words are aligned; sclite's way also ignores the case of A to Z")
      ->check(CLI::IsMember({"unit", "sclite"}).description(""))
      ->default_str("unit")
      ->type_name("unit|sclite");
  command.add_flag("--optional-words", options.optional_words,
                   "Let a word in parentheses be left out, as sclite's -D does");
}

void add_comparison_options(CLI::App& command, ReportOptions& options) {
  constexpr int kFewestResamples = 100;
  constexpr int kMostResamples = 10'000'000;
  CLI::Option* against =
      command
          .add_option("--against", options.against,
                      "Compare with a second system's transcripts, by a paired bootstrap")
          ->type_name("FILE");
  command.add_option("--resamples", options.bootstrap.resamples, "The size of the bootstrap")
      ->check(CLI::Range(kFewestResamples, kMostResamples).description(""))
      ->capture_default_str()
      ->type_name("N")
      ->needs(against);
  command.add_option("--seed", options.bootstrap.seed, "The seed of the bootstrap")
      ->capture_default_str()
      ->type_name("N")
      ->needs(against);
}

}  // namespace

void add_score_command(CLI::App& app) {
  const auto options = std::make_shared<ReportOptions>();
  CLI::App& command = *app.add_subcommand("score", "Word and character error rates of transcripts");
  command.add_option("REFERENCE", options->references, "The true transcripts")
      ->required()
      ->type_name("FILE");
  command.add_option("HYPOTHESIS", options->hypotheses, "The recogniser's transcripts")
      ->required()
      ->type_name("FILE");
  add_alignment_options(command, options->alignment);
  command.add_flag("--alignments", options->alignments, "Print each utterance's aligned words");
  command.add_flag("--speakers", options->speakers, "Print a row for each speaker");
  command.add_option("--utt2spk", options->utt2spk, "Lines of \"id speaker\"; implies --speakers")
      ->type_name("FILE");
  add_comparison_options(command, *options);
  command.add_flag("--json", options->json, "Print JSON, with rates as fractions");
  command.footer(kScoreFooter);
  command.callback([options] { std::cout << score_report(*options); });
}

}  // namespace ocd
