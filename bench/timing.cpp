#include "bench/timing.hpp"

#include <algorithm>
#include <exception>

#include "bench/device.hpp"

namespace ocd::bench {
namespace {

constexpr double kSecondsPerCase = 30e-3;
constexpr double kSecondsPerReplay = 0.5e-3;
constexpr int kMaxCallsPerReplay = 64;
constexpr int kMinReplays = 3;
constexpr int kMaxReplays = 200;

using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

/// Several calls of a trial in a row, to be launched again and again.
class Replay {
 public:
  Replay(const Trial& trial, Launch launch, int calls) : trial_(trial), calls_(calls) {
    if (launch == Launch::eager) {
      return;
    }
    try {
      capture();
    } catch (const std::exception&) {
      cudaGetLastError();  // Clears the error of the failed capture.
      if (launch == Launch::graph) {
        throw;
      }
    }
  }

  bool captured() const { return executable_ != nullptr; }

  void launch() const {
    if (captured()) {
      check(cudaGraphLaunch(executable_.get(), stream()));
    } else {
      enqueue_calls();
    }
  }

  /// Launches back to back, so that the host runs ahead and the device never waits for it.
  double median_seconds(int replays) const {
    std::vector<Event> events(replays + 1);
    std::ranges::generate(events, make_event);
    check(cudaEventRecord(events[0].get(), stream()));
    for (int i = 1; i <= replays; ++i) {
      launch();
      check(cudaEventRecord(events[i].get(), stream()));
    }
    check(cudaStreamSynchronize(stream()));

    std::vector<float> milliseconds(replays);
    for (int i = 0; i < replays; ++i) {
      check(cudaEventElapsedTime(&milliseconds[i], events[i].get(), events[i + 1].get()));
    }
    std::ranges::sort(milliseconds);
    return 1e-3 * milliseconds[replays / 2];
  }

 private:
  void enqueue_calls() const {
    for (int call = 0; call < calls_; ++call) {
      trial_.enqueue();
    }
  }

  /// Ends the capture whatever happens, or the stream would refuse all later work.
  void capture() {
    check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal));
    std::exception_ptr failure;
    try {
      enqueue_calls();
    } catch (...) {
      failure = std::current_exception();
    }
    cudaGraph_t recorded = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream(), &recorded);
    const Graph graph(recorded);
    if (failure) {
      std::rethrow_exception(failure);
    }
    check(status);

    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph.get()));
    executable_.reset(executable);
  }

  const Trial& trial_;
  int calls_;
  Executable executable_;
};

Replay verified_replay(const Trial& trial, Launch launch) {
  // A library loads code and makes streams on its first call, which must not be in a capture.
  trial.enqueue();
  check(cudaDeviceSynchronize());

  Replay replay(trial, launch, 1);
  trial.poison();
  replay.launch();
  trial.verify();
  return replay;
}

int count_within(double budget, double each, int least, int most) {
  return static_cast<int>(std::clamp<double>(budget / each, least, most));
}

Timing time_replays(const Replay& replay, int calls, double estimate) {
  const int replays = count_within(kSecondsPerCase, calls * estimate, kMinReplays, kMaxReplays);
  return {replay.median_seconds(replays) / calls, replay.captured() ? calls : 0};
}

}  // namespace

void verify_only(const Trial& trial, Launch launch) {
  verified_replay(trial, launch);
}

Timing verify_and_time(const Trial& trial, Launch launch) {
  const Replay single = verified_replay(trial, launch);
  const double estimate = single.median_seconds(1);
  const int calls = count_within(kSecondsPerReplay, estimate, 1, kMaxCallsPerReplay);
  if (calls == 1) {
    return time_replays(single, calls, estimate);
  }
  return time_replays(Replay(trial, launch, calls), calls, estimate);
}

}  // namespace ocd::bench
