#include "bench/runner.hpp"

#include <benchmark/benchmark.h>

#include <cstdlib>
#include <iostream>
#include <string_view>

#include "bench/device.hpp"
#include "bench/simulated.hpp"
#include "bench/timing.hpp"

namespace ocd::bench {
namespace {

/// Runs cases one after another, keeping the trouble of one from the next.
class Supervisor {
 public:
  /// Returns why the case gave no result, if it did not.
  std::optional<std::string> attempt(const Case& one,
                                     const std::function<void(const Trial&)>& use) {
    if (device_lost_) {
      return "not run: an earlier case broke the device";
    }
    std::optional<std::string> trouble;
    try {
      use(*one.prepare());
    } catch (const Unsupported& refusal) {
      trouble = std::string("unsupported: ") + refusal.what();
    } catch (const std::exception& error) {
      trouble = std::string("failed: ") + error.what();
      failed_ = failed_ || !one.is_peer();
    }
    // Clears an ordinary error. One that outlives this is sticky, and ends all work on the device.
    cudaGetLastError();
    if (const cudaError_t status = cudaDeviceSynchronize(); status != cudaSuccess) {
      device_lost_ = true;
      trouble = std::string("failed: broke the device: ") + cudaGetErrorString(status);
    }
    return trouble;
  }

  int exit_status() const { return failed_ || device_lost_ ? 1 : 0; }

 private:
  bool failed_ = false;
  bool device_lost_ = false;
};

int verify_cases(const Cases& cases) {
  std::cout << "The device is simulated, so nothing is timed: checking tiny shapes only.\n";
  Supervisor supervisor;
  for (const Case& one : cases) {
    const auto trouble =
        supervisor.attempt(one, [&](const Trial& trial) { verify_only(trial, one.launch); });
    std::cout << one.name << ": " << trouble.value_or("ok") << '\n' << std::flush;
  }
  return supervisor.exit_status();
}

void time_case(benchmark::State& state, Supervisor& supervisor, const Case& one) {
  Timing timing;
  const auto trouble = supervisor.attempt(one, [&](const Trial& trial) {
    timing = verify_and_time(trial, one.launch);
    state.counters["calls_per_graph"] = timing.calls_per_graph;
    for (const auto& [name, value] : trial.counters()) {
      state.counters[name] = value;
    }
  });
  if (trouble) {
    state.SkipWithError(trouble->c_str());
    return;
  }
  while (state.KeepRunning()) {
    state.SetIterationTime(timing.seconds);
  }
}

int time_cases(const Cases& cases) {
  benchmark::AddCustomContext("device", device_properties().name);
  Supervisor supervisor;
  for (const Case& one : cases) {
    // One iteration, which holds all the replays: each further one would repeat the set-up.
    benchmark::RegisterBenchmark(
        one.name.c_str(), [&](benchmark::State& state) { time_case(state, supervisor, one); })
        ->Iterations(1)
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
  }
  const bool matched = benchmark::RunSpecifiedBenchmarks() > 0;
  benchmark::Shutdown();
  return matched ? supervisor.exit_status() : 2;
}

}  // namespace

int run_cases(int argc, char** argv, const std::function<Cases(Scale)>& list_cases) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) {
    return 2;
  }
  try {
    return simulated() ? verify_cases(list_cases(Scale::tiny))
                       : time_cases(list_cases(Scale::full));
  } catch (const std::exception& error) {
    std::cerr << argv[0] << ": " << error.what() << '\n';
    return 1;
  }
}

}  // namespace ocd::bench
