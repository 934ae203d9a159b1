// ocd decode RUN INPUT... [OPTION]...
// ocd evaluate RUN FILE [OPTION]...
#include <nlohmann/json.hpp>

#include <climits>
#include <cmath>
#include <memory>

#include "host/common/counted.hpp"
#include "host/common/error.hpp"
#include "host/scoring/transcripts.hpp"
#include "tools/ocd/commands.hpp"
#include "tools/ocd/model_commands.hpp"

namespace ocd {
namespace {

struct DecodeArguments {
  std::string run;
  std::vector<std::string> inputs;
  std::optional<DeviceKind> device;
  std::optional<int> beam;
  std::optional<float> length_exponent;
  int min_length = 0;
  int n_best = 1;
  bool json = false;
  bool attention = false;
  bool trn = false;
};

CLI::App& add_command(CLI::App& app, const char* name, const char* description,
                      DecodeArguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, description);
  command.add_option("RUN", arguments.run, "A folder that `ocd train` wrote, or its model file")
      ->required()
      ->type_name("");
  add_device_option(command, arguments.device);
  add_beam_option(command, arguments.beam);
  command
      .add_option("--length-exponent", arguments.length_exponent,
                  "Rank by log-probability / length^X; by default the recipe's")
      ->check(CLI::Range(0.0F, kMaxLengthExponent).description(""))
      ->type_name("X");
  command.add_option("--min-length", arguments.min_length, "Tokens before a transcript may end")
      ->check(CLI::Range(0, INT_MAX).description(""))
      ->type_name("N");
  return command;
}

ops::BeamOptions beam_of(const DecodeArguments& arguments, const Recipe& recipe) {
  const ops::BeamOptions& usual = recipe.decode.beam;
  const int width = arguments.beam.value_or(std::max(usual.width, arguments.n_best));
  if (arguments.n_best > width) {
    throw InputError("--n-best ", arguments.n_best, " needs a --beam at least as wide, found ",
                     width);
  }
  if (std::isnan(arguments.length_exponent.value_or(0))) {
    throw InputError("--length-exponent: expected a number");
  }
  return {width, arguments.n_best, arguments.length_exponent.value_or(usual.length_exponent),
          arguments.min_length};
}

/// A model on its device, with the speech that it is to transcribe.
struct Listener {
  Progress progress = standard_error_progress();
  Model model;
  ops::BeamOptions beam;
  Device device;
  SpeechSet speech;
  DeviceModel loaded;
  Transcriber transcriber;

  Listener(const DecodeArguments& arguments, std::vector<Utterance> utterances)
      : model(Model::read(arguments.run)),
        beam(beam_of(arguments, model.recipe)),
        device(open_device(arguments.device, model.recipe)),
        speech(SpeechSet::of(std::move(utterances), model.recipe.features, progress)),
        loaded(device, model),
        transcriber(loaded, speech) {}

  std::vector<Transcript> transcribe() {
    std::vector<Transcript> transcripts = transcriber.best(beam);
    note_cuts(transcripts);
    return transcripts;
  }

  std::vector<std::vector<ScoredTranscript>> search() {
    auto lists = transcriber.search(beam);
    note_cuts(best_of(lists));
    return lists;
  }

  void note_cuts(const std::vector<Transcript>& transcripts) {
    const auto first = std::ranges::find(transcripts, true, &Transcript::capped);
    if (first != transcripts.end()) {
      progress.note(
          message("The length cap cut off ",
                  counted(std::ranges::count(transcripts, true, &Transcript::capped), "transcript"),
                  ", first that of ", speech.utterances[first - transcripts.begin()].id, '.'));
    }
  }
};

void print_lists(Listener& listener, bool with_attention) {
  using Json = nlohmann::ordered_json;
  const std::vector<std::string>& tokens = listener.model.vocabulary.tokens();
  for (int index = 0; const auto& list : listener.search()) {
    Json line{{"id", listener.speech.utterances[index].id}, {"pred_text", list.front().text}};
    for (const ScoredTranscript& one : list) {
      line["hypotheses"].push_back({{"text", one.text},
                                    {"score", one.score},
                                    {"log_probability", one.log_probability},
                                    {"capped", one.capped}});
    }
    if (with_attention) {
      line["tokens"] = Json::array();
      for (const Token action : list.front().actions) {
        line["tokens"].push_back(tokens[action]);
      }
      line["attention"] = listener.transcriber.attention(index, list.front());
    }
    std::cout << line.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
    ++index;
  }
}

void run_decode(const DecodeArguments& arguments) {
  Listener listener(arguments, read_utterances({arguments.inputs.begin(), arguments.inputs.end()}));
  if (arguments.json || arguments.attention || arguments.n_best > 1) {
    print_lists(listener, arguments.attention);
    return;
  }
  const TranscriptFormat format = arguments.trn ? TranscriptFormat::trn : TranscriptFormat::plain;
  for (std::size_t i = 0; const Transcript& transcript : listener.transcribe()) {
    std::cout << transcript_line(format, listener.speech.utterances[i++].id, transcript.text);
  }
}

void run_evaluate(const DecodeArguments& arguments) {
  Listener listener(arguments, read_transcribed(arguments.inputs.front()));
  const Evaluation evaluation = evaluate(listener.speech.utterances, listener.transcribe());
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
  CLI::Option* const trn =
      command.add_flag("--trn", arguments->trn, "Print sclite's \"text (id)\" lines");
  command.add_flag("--json", arguments->json, "Print a JSON line for each utterance, with scores")
      ->excludes(trn);
  command.add_option("--n-best", arguments->n_best, "List this many hypotheses, as JSON")
      ->check(CLI::Range(1, kMaxBeam).description(""))
      ->type_name("N")
      ->excludes(trn);
  command.add_flag("--attention", arguments->attention, "Add each token's attention, as JSON")
      ->excludes(trn);
  command.footer(R"(Prints an "id text" line for each utterance, in input order.

Examples:
  ocd decode runs/digits one.wav two.flac data/digits/test.jsonl
  ocd decode runs/digits one.wav --beam 16 --n-best 5)");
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
  command.footer(R"(Decodes as `ocd decode` does, and scores as `ocd score` does.

Example:
  ocd evaluate runs/digits data/digits/test.jsonl --beam 8)");
  command.callback([arguments] { run_evaluate(*arguments); });
}

}  // namespace ocd
