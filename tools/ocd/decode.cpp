// ocd decode RUN INPUT... [--device ...]
// ocd evaluate RUN FILE [--device ...] [--json]
#include <nlohmann/json.hpp>

#include <memory>

#include "host/common/counted.hpp"
#include "host/common/error.hpp"
#include "host/training/speech_set.hpp"
#include "tools/ocd/commands.hpp"
#include "tools/ocd/model_commands.hpp"

namespace ocd {
namespace {

struct DecodeArguments {
  std::string run;
  std::vector<std::string> inputs;
  std::optional<DeviceKind> device;
  bool json = false;
};

CLI::App& add_command(CLI::App& app, const char* name, const char* description,
                      DecodeArguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, description);
  command.add_option("RUN", arguments.run, "A folder that `ocd train` wrote, or its model file")
      ->required()
      ->type_name("");
  add_device_option(command, arguments.device);
  command
      .add_option_function<int>(
          "--beam",
          [](int width) {
            if (width != 1) {
              throw InputError("--beam: only 1, which is greedy decoding, is supported; found ",
                               width);
            }
          },
          "Hypotheses kept at each step; only 1 is supported")
      ->type_name("N");
  return command;
}

std::vector<Transcript> transcribe(const Model& model, const std::vector<Utterance>& utterances,
                                   std::optional<DeviceKind> kind) {
  Progress progress = standard_error_progress();
  Device device = open_device(kind, model.recipe);
  const SpeechSet speech(utterances, model.recipe.features, progress);
  const DeviceModel loaded(device, model);
  std::vector<Transcript> transcripts = Transcriber(loaded)(speech.features);
  const auto first = std::ranges::find(transcripts, true, &Transcript::capped);
  if (first != transcripts.end()) {
    progress.note(
        message("The length cap cut off ",
                counted(std::ranges::count(transcripts, true, &Transcript::capped), "transcript"),
                ", first that of ", utterances[first - transcripts.begin()].id, '.'));
  }
  return transcripts;
}

void run_decode(const DecodeArguments& arguments) {
  const Model model = Model::read(arguments.run);
  const auto utterances = read_utterances({arguments.inputs.begin(), arguments.inputs.end()});
  for (std::size_t i = 0;
       const Transcript& transcript : transcribe(model, utterances, arguments.device)) {
    std::cout << utterances[i++].id << (transcript.text.empty() ? "" : " ") << transcript.text
              << '\n';
  }
}

void run_evaluate(const DecodeArguments& arguments) {
  const Model model = Model::read(arguments.run);
  const auto utterances = read_transcribed(arguments.inputs.front());
  const Evaluation evaluation =
      evaluate(utterances, transcribe(model, utterances, arguments.device));
  nlohmann::json json = to_json(evaluation.rates);
  json["utterances"] = evaluation.utterances;
  json["capped"] = evaluation.capped;
  std::cout << (arguments.json ? json.dump() + '\n' : summary(evaluation.rates));
}

}  // namespace

void add_decode_command(CLI::App& app) {
  const auto arguments = std::make_shared<DecodeArguments>();
  CLI::App& command =
      add_command(app, "decode", "Transcribe speech with a trained model", *arguments);
  command.add_option("INPUT", arguments->inputs, "Audio files and manifests")
      ->required()
      ->type_name("FILE");
  command.footer(
      R"(Decodes greedily, and prints an "id text" line for each utterance, in input order.

Example:
  ocd decode runs/digits one.wav two.flac data/digits/test.jsonl)");
  command.callback([arguments] { run_decode(*arguments); });
}

void add_evaluate_command(CLI::App& app) {
  const auto arguments = std::make_shared<DecodeArguments>();
  CLI::App& command =
      add_command(app, "evaluate", "A trained model's error rates on a manifest", *arguments);
  command
      .add_option_function<std::string>(
          "FILE", [&inputs = arguments->inputs](const std::string& file) { inputs = {file}; },
          "A manifest with transcripts")
      ->required()
      ->type_name("");
  command.add_flag("--json", arguments->json, "Print JSON, with rates as fractions");
  command.footer(R"(Decodes greedily, and scores as `ocd score` does.

Example:
  ocd evaluate runs/digits data/digits/test.jsonl)");
  command.callback([arguments] { run_evaluate(*arguments); });
}

}  // namespace ocd
