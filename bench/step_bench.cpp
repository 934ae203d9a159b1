// Times whole training steps, the decoder alone and beam search, and exports each for its peer in
// PyTorch. See README.md.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <iostream>
#include <set>

#include "bench/model_trial.hpp"
#include "bench/simulated.hpp"
#include "host/common/error.hpp"

namespace ocd::bench {
namespace {

// Rounding changes some of a roll-in's samples, so these catch only a fault. The tests are exact.
constexpr double kLossTolerance = 5e-2;
constexpr double kGradientTolerance = 0.2;
constexpr double kSecondsPerRound = 0.1;
constexpr int kRounds = 5;

struct Case {
  ModelWork work;
  std::string strategy;

  std::string name() const { return message(work.name, "/ocd:", strategy); }
};

/// The general strategy is first, so that a fault in a fused kernel costs none of its results.
std::vector<Case> cases_of(const std::vector<Workload>& workloads) {
  std::vector<Case> cases;
  for (const char* strategy : {"general", "auto"}) {
    for (const Workload& workload : workloads) {
      for (const ModelWork& work : {step_work(workload, "ocd"), step_work(workload, "mle"),
                                    decoder_work(workload), beam_work(workload)}) {
        cases.push_back({work, strategy});
      }
    }
  }
  return cases;
}

double seconds_for_each(ModelTrial& trial, int calls) {
  trial.device().synchronize();
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) {
    trial.enqueue();
  }
  trial.device().synchronize();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  trial.take_outcome();
  return elapsed.count() / calls;
}

double median_seconds(ModelTrial& trial) {
  const int calls = static_cast<int>(std::ceil(kSecondsPerRound / seconds_for_each(trial, 1)));
  std::array<double, kRounds> seconds{};
  std::ranges::generate(seconds, [&] { return seconds_for_each(trial, calls); });
  std::ranges::sort(seconds);
  return seconds[kRounds / 2];
}

void require_near(const char* what, double found, double expected, double tolerance) {
  if (!(std::abs(found - expected) <= tolerance * expected)) {
    throw std::runtime_error(message("expected a ", what, " of ", expected, ", found ", found));
  }
}

/// Makes the first call, which captures any graph, and holds it to the general strategy in fp32.
Outcome verify(ModelTrial& trial, const ModelWork& work, DeviceKind kind) {
  const Outcome found = trial.run_once();
  const Outcome expected = work.prepare(work.plain_recipe(), kind)->run_once();
  require_near("loss", found.loss, expected.loss, kLossTolerance);
  require_near("gradient norm", found.gradient_norm, expected.gradient_norm, kGradientTolerance);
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

/// Exports each piece of work once, and readies its cases.
class Preparer {
 public:
  explicit Preparer(const Options& options) : options_(options) {}

  std::unique_ptr<ModelTrial> operator()(const Case& one) {
    const ModelWork& work = one.work;
    if (!options_.export_folder.empty() && work.to_tensors != nullptr &&
        exported_.insert(work.name).second) {
      const std::filesystem::path path = options_.export_folder / (work.name + ".safetensors");
      std::filesystem::create_directories(path.parent_path());
      work.to_tensors(work, options_.device).write(path);
    }
    return work.prepare(work.recipe({{"strategy", one.strategy}}), options_.device);
  }

 private:
  const Options& options_;
  std::set<std::string> exported_;
};

int verify_cases(const std::vector<Case>& cases, const Options& options) {
  std::cout << "The device is simulated, so nothing is timed: checking a tiny shape only.\n";
  Preparer prepare(options);
  for (const Case& one : cases) {
    std::cout << one.name() << ": " << std::flush;
    const Outcome outcome = verify(*prepare(one), one.work, options.device);
    std::cout << "ok, loss " << outcome.loss << '\n';
  }
  return 0;
}

void time_case(benchmark::State& state, ModelTrial& trial, const Outcome& first) {
  state.counters["loss"] = first.loss;
  state.counters["gradient_norm"] = first.gradient_norm;
  const double seconds = median_seconds(trial);
  while (state.KeepRunning()) {
    state.SetIterationTime(seconds);
  }
}

int time_cases(const std::vector<Case>& cases, const Options& options) {
  benchmark::AddCustomContext("device", Device(options.device).name());
  benchmark::AddCustomContext("device_kind", options.device == DeviceKind::cpu ? "cpu" : "cuda");
  Preparer prepare(options);
  int status = 0;
  const auto attempt = [&](benchmark::State& state, const Case& one) {
    try {
      const std::unique_ptr<ModelTrial> trial = prepare(one);
      time_case(state, *trial, verify(*trial, one.work, options.device));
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
  return simulated() ? verify_cases(cases_of({tiny_workload()}), options)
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
