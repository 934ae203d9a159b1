// Times whole training steps, and exports them for the peer in torch_step.py. See README.md.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <map>
#include <random>
#include <set>
#include <tuple>

#include "bench/simulated.hpp"
#include "host/common/error.hpp"
#include "host/training/updater.hpp"

namespace ocd::bench {
namespace {

constexpr double kLossTolerance = 5e-2;
constexpr double kSecondsPerRound = 0.1;
constexpr int kRounds = 5;

/// A model, and a batch whose utterances all have one shape.
struct Workload {
  std::string name;
  std::string settings;  ///< Members of a recipe's JSON.
  int vocabulary;
  int frames;
  int characters;

  /// The weights never move, and a roll-in may take only as many steps as its reference does. No
  /// built-in recipe is the base, so that tuning one cannot change what is timed.
  Recipe recipe(const std::map<std::string, std::string>& choices = {}) const {
    std::string json = settings + R"(,
        "encoder.norm_group": 64, "encoder.dropout": 0.1, "optimizer.learning_rate": 0,
        "learner.cap_ratio": 1, "learner.cap_extra": 0)";
    for (const auto& [key, choice] : choices) {
      json += message(", ", std::quoted(key), ": ", std::quoted(choice));
    }
    return parse_recipe('{' + json + '}');
  }
};

std::vector<Workload> full_workloads() {
  const std::string digits = R"(
      "features.mel_bins": 40, "encoder": {"layers": 2, "hidden": 64}, "train.batch_size": 16,
      "decoder": {"embedding": 32, "hidden": 96, "attention_width": 32})";
  const std::string an4 = R"(,
      "features.stack": 1, "encoder.convolutions": 2, "encoder.channels": 16,
      "encoder.ctc_weight": 0.5)";
  const std::string wsj = R"(
      "features": {"mel_bins": 80, "stack": 1, "deltas": 2}, "train.batch_size": 32,
      "encoder": {"convolutions": 2, "conv_lstm": 32, "layers": 3, "hidden": 256, "projection": 512},
      "decoder": {"embedding": 96, "hidden": 256, "attention_width": 128})";
  const std::string additive = R"(, "decoder.attention": "additive")";
  const std::string location = R"(, "decoder.attention": "location")";
  return {{"digits", digits + location, 17, 192, 20},
          {"an4", digits + an4 + location, 28, 272, 20},
          {"wsj", wsj + additive, 32, 800, 130},
          {"wsj-location", wsj + location, 32, 800, 130}};
}

Workload tiny_workload() {
  return {"tiny", R"("encoder.layers": 1, "train.batch_size": 2)", 17, 16, 3};
}

struct Data {
  SpeechSet speech;
  std::vector<std::vector<Token>> references;
};

Data random_batch(const Workload& workload, const Recipe& recipe) {
  std::mt19937 generator(recipe.seed);
  std::normal_distribution<float> energy;
  std::uniform_int_distribution<Token> character(1, workload.vocabulary - 1);
  std::vector<std::vector<float>> utterances;
  std::vector<std::vector<Token>> references;
  for (int row = 0; row < recipe.train.batch_size; ++row) {
    std::ranges::generate(utterances.emplace_back(workload.frames * recipe.features.mel_bins),
                          [&] { return energy(generator); });
    std::ranges::generate(references.emplace_back(workload.characters),
                          [&] { return character(generator); });
  }
  return {{.features = {recipe.features.mel_bins, utterances}}, std::move(references)};
}

Vocabulary numbered_tokens(int size) {
  std::vector<std::string> tokens{std::string(Vocabulary::kEndText)};
  for (int token = 1; token < size; ++token) {
    tokens.push_back(std::to_string(token));
  }
  return Vocabulary(std::move(tokens));
}

View<float, 2> matrix_named(Model& model, const std::string& name) {
  for (const ParameterTable::Entry& entry : model.network.parameters().entries()) {
    if (entry.name == name) {
      return {model.weights.data() + entry.offset, {entry.shape.at(0), entry.shape.at(1)}};
    }
  }
  throw std::logic_error(message("the model has no parameter ", name));
}

/// An untrained model would end its roll-in at once, sparing us steps that a peer's graph must
/// take. In this one a few of the encoder's outputs are constant, and so are those of any context.
/// They count against the end token, and are too many for dropout to hide.
Model endless_model(const Workload& workload, const Recipe& recipe, const FeatureSet& features) {
  constexpr int kConstantOutputs = 8;
  constexpr float kLevel = 2;
  Model model =
      Model::untrained(recipe, numbered_tokens(workload.vocabulary), feature_statistics(features));
  const View<float, 2> norm =
      matrix_named(model, message("encoder.", recipe.model.encoder.layers - 1, ".norm"));
  const View<float, 2> output = matrix_named(model, "decoder.output");
  for (int i = 0; i < kConstantOutputs; ++i) {
    norm[0][i] = -1;  // The gain less 1.
    norm[1][i] = kLevel;
    output[Vocabulary::kEnd][i] = -kLevel;
  }
  return model;
}

/// Means over some updates.
struct Outcome {
  double seconds;
  double loss;  ///< Of one step of one roll-in.
  double gradient_norm;
};

/// Updates on one batch, again and again.
class Training {
 public:
  Training(const Workload& workload, const Recipe& recipe, DeviceKind kind)
      : data_(random_batch(workload, recipe)),
        model_(endless_model(workload, recipe, data_.speech.features)),
        device_(open_device(kind, recipe)),
        loaded_(device_, model_),
        updater_(loaded_, data_.speech, data_.references) {}

  /// Throws unless every roll-in took all its steps and the results are finite.
  Outcome run(int updates) {
    device_.synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < updates; ++i) {
      updater_.update(++number_);
    }
    device_.synchronize();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

    const ops::Tally tally = updater_.take_tally();
    if (tally.steps != tally.reference_steps) {
      throw std::runtime_error(
          message("expected roll-ins of ", tally.reference_steps, " steps, found ", tally.steps));
    }
    if (!std::isfinite(tally.loss + tally.gradient_norms)) {
      throw std::runtime_error("the loss or its gradient is not finite");
    }
    return {elapsed.count() / updates, tally.loss / tally.steps, tally.gradient_norms / updates};
  }

 private:
  Data data_;
  Model model_;
  Device device_;
  DeviceModel loaded_;
  Updater updater_;
  Index number_ = 0;
};

double median_seconds(Training& training) {
  const int updates = static_cast<int>(std::ceil(kSecondsPerRound / training.run(1).seconds));
  std::array<double, kRounds> seconds{};
  std::ranges::generate(seconds, [&] { return training.run(updates).seconds; });
  std::ranges::sort(seconds);
  return seconds[kRounds / 2];
}

void put_batch(TensorFile& file, const Workload& workload, const Data& data) {
  const Index batch = std::ssize(data.references);
  std::vector<float> frames;
  std::vector<float> references;
  for (Index row = 0; row < batch; ++row) {
    std::ranges::copy(data.speech.features[row], std::back_inserter(frames));
    references.insert(references.end(), data.references[row].begin(), data.references[row].end());
  }
  file.put("batch.frames", {batch, workload.frames, data.speech.features.bins()}, frames);
  file.put("batch.references", {batch, workload.characters}, references);
}

/// A model file that also holds the batch, and the loss and gradient norm of two steps in which
/// nothing is random.
void export_workload(const Workload& workload, DeviceKind kind,
                     const std::filesystem::path& folder) {
  const Recipe recipe = workload.recipe();
  const Data data = random_batch(workload, recipe);
  TensorFile file = endless_model(workload, recipe, data.speech.features).to_tensors();
  put_batch(file, workload, data);
  for (const auto& [name, key, choice] :
       {std::tuple{"expected.teacher_forced", "learner.name", "mle"},
        std::tuple{"expected.greedy", "learner.roll_in", "greedy"}}) {
    Recipe exact = workload.recipe({{key, choice}, {"precision", "fp32"}, {"strategy", "general"}});
    exact.model.encoder.dropout = 0;
    const Outcome outcome = Training(workload, exact, kind).run(1);
    file.put(name, {2},
             {{static_cast<float>(outcome.loss), static_cast<float>(outcome.gradient_norm)}});
  }
  std::filesystem::create_directories(folder);
  file.write(folder / (workload.name + ".safetensors"));
}

struct Case {
  Workload workload;
  std::string learner;
  std::string strategy;

  std::string name() const {
    return message("step/", workload.name, '/', learner, "/ocd:", strategy);
  }

  Recipe recipe(const std::string& with_strategy) const {
    return workload.recipe({{"learner.name", learner}, {"strategy", with_strategy}});
  }
};

/// The general strategy is first, so that a fault in a fused kernel costs none of its results.
std::vector<Case> cases_of(const std::vector<Workload>& workloads) {
  std::vector<Case> cases;
  for (const char* strategy : {"general", "auto"}) {
    for (const Workload& workload : workloads) {
      cases.push_back({workload, "ocd", strategy});
      cases.push_back({workload, "mle", strategy});
    }
  }
  return cases;
}

/// Takes the first update, which captures the graph, and holds its loss to the general strategy's.
Outcome verify(Training& training, const Case& one, DeviceKind kind) {
  const Outcome found = training.run(1);
  if (one.strategy != "general") {
    const double expected = Training(one.workload, one.recipe("general"), kind).run(1).loss;
    if (std::abs(found.loss - expected) > kLossTolerance * expected) {
      throw std::runtime_error(message("expected a loss of ", expected, ", found ", found.loss));
    }
  }
  return found;
}

struct Options {
  DeviceKind device = DeviceKind::cuda;
  std::filesystem::path export_folder;
};

constexpr const char* kUsage =
    "usage: step_bench [--device cuda|cpu] [--export DIR] [--benchmark_filter=REGEX]\n"
    "                  [--benchmark_out=FILE] [Google Benchmark's other flags]";

Options parse_options(std::span<char*> arguments) {
  Options options;
  for (std::size_t i = 0; i < arguments.size(); i += 2) {
    const std::string_view flag = arguments[i];
    const std::string_view value = i + 1 < arguments.size() ? arguments[i + 1] : "";
    if (flag == "--device" && (value == "cuda" || value == "cpu")) {
      options.device = value == "cuda" ? DeviceKind::cuda : DeviceKind::cpu;
    } else if (flag == "--export" && !value.empty()) {
      options.export_folder = value;
    } else {
      throw InputError("unexpected ", flag, ' ', value, '\n', kUsage);
    }
  }
  return options;
}

int verify_cases(const std::vector<Case>& cases, DeviceKind kind) {
  std::cout << "The device is simulated, so nothing is timed: checking a tiny shape only.\n";
  for (const Case& one : cases) {
    std::cout << one.name() << ": " << std::flush;
    Training training(one.workload, one.recipe(one.strategy), kind);
    std::cout << "ok, loss " << verify(training, one, kind).loss << '\n';
  }
  return 0;
}

void time_case(benchmark::State& state, const Case& one, DeviceKind kind) {
  Training training(one.workload, one.recipe(one.strategy), kind);
  const Outcome first = verify(training, one, kind);
  state.counters["loss"] = first.loss;
  state.counters["gradient_norm"] = first.gradient_norm;
  const double seconds = median_seconds(training);
  while (state.KeepRunning()) {
    state.SetIterationTime(seconds);
  }
}

int time_cases(const std::vector<Case>& cases, const Options& options) {
  benchmark::AddCustomContext("device", Device(options.device).name());
  std::set<std::string> exported;
  int status = 0;
  const auto attempt = [&](benchmark::State& state, const Case& one) {
    try {
      if (!options.export_folder.empty() && exported.insert(one.workload.name).second) {
        export_workload(one.workload, options.device, options.export_folder);
      }
      time_case(state, one, options.device);
    } catch (const std::exception& error) {
      state.SkipWithError(message("failed: ", error.what()).c_str());
      status = 1;
    }
  };
  for (const Case& one : cases) {
    benchmark::RegisterBenchmark(one.name().c_str(), attempt, one)
        ->Iterations(1)
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
  }
  const bool matched = benchmark::RunSpecifiedBenchmarks() > 0;
  benchmark::Shutdown();
  return matched ? status : 2;
}

int run(int argc, char** argv) {
  benchmark::Initialize(&argc, argv, [] { std::cout << kUsage << '\n'; });
  const Options options = parse_options(std::span(argv, argc).subspan(1));
  return simulated() ? verify_cases(cases_of({tiny_workload()}), options.device)
                     : time_cases(cases_of(full_workloads()), options);
}

}  // namespace
}  // namespace ocd::bench

int main(int argc, char** argv) {
  try {
    return ocd::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "step_bench: " << error.what() << '\n';
    return dynamic_cast<const ocd::InputError*>(&error) != nullptr ? 2 : 1;
  }
}
