// ocd score REFERENCE HYPOTHESIS [--json]
#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <iostream>
#include <memory>
#include <string>

#include "host/scoring/error_rate.hpp"
#include "host/scoring/transcripts.hpp"
#include "tools/ocd/commands.hpp"

namespace ocd {
namespace {

constexpr const char* kScoreFooter = R"(Each file is UTF-8, in one of these formats:
  id some words                        as `ocd decode` prints, and Kaldi's `text`
  some words (id)                      sclite's trn
  {"id": "id", "text": "some words"}   a manifest; a hypothesis may be in "pred_text"

Both must hold the same ids, in any order. Errors are counted at unit costs and summed over
the corpus. Case and punctuation count, and so do the spaces between words in the CER.

Example:
  ocd decode runs/digits data/digits/test.jsonl > hypotheses.txt
  ocd score data/digits/test.jsonl hypotheses.txt)";

struct ScoreArguments {
  std::string references;
  std::string hypotheses;
  bool json = false;
};

void score(const ScoreArguments& arguments) {
  ErrorRates rates;
  for (const auto& pair : read_transcript_pairs(arguments.references, arguments.hypotheses)) {
    rates.add(pair.reference, pair.hypothesis);
  }
  std::cout << (arguments.json ? to_json(rates).dump() + '\n' : summary(rates));
}

}  // namespace

void add_score_command(CLI::App& app) {
  const auto arguments = std::make_shared<ScoreArguments>();
  CLI::App* command = app.add_subcommand("score", "Word and character error rates of transcripts");
  command->add_option("REFERENCE", arguments->references, "The true transcripts")
      ->required()
      ->type_name("FILE");
  command->add_option("HYPOTHESIS", arguments->hypotheses, "The recogniser's transcripts")
      ->required()
      ->type_name("FILE");
  command->add_flag("--json", arguments->json, "Print JSON, with rates as fractions");
  command->footer(kScoreFooter);
  command->callback([arguments] { score(*arguments); });
}

}  // namespace ocd
