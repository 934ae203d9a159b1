// What a benchmark is made of. A case is named FAMILY/SHAPE.../WHO:VARIANT, and cases whose names
// differ only in the last part do the same work.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace ocd::bench {

using Counters = std::map<std::string, double>;

/// One implementation, with its inputs and outputs in place on the device.
class Trial {
 public:
  virtual ~Trial() = default;

  /// Enqueues the work on the benchmarks' stream. Every call gives the same outputs.
  virtual void enqueue() const = 0;

  /// Spoils the outputs, so that `verify` passes only if the work has run again.
  virtual void poison() const = 0;

  /// Throws if the outputs are wrong.
  virtual void verify() const = 0;

  /// Facts for the report. `l2_warm` is 1 if a run may find the last one's data in the L2 cache.
  virtual Counters counters() const { return {{"l2_warm", 1}}; }
};

enum class Launch : std::uint8_t {
  graph,           ///< Ours: a capture that fails is an error.
  graph_or_eager,  ///< A peer: it gets a graph if it can be captured.
  eager,
};

struct Case {
  std::string name;
  std::function<std::unique_ptr<Trial>()> prepare;
  Launch launch = Launch::graph;

  bool is_peer() const { return launch != Launch::graph; }
};
using Cases = std::vector<Case>;

/// The shapes to time, or a few tiny ones to check under a simulator.
enum class Scale : std::uint8_t { full, tiny };

/// An implementation does not take a case. That is no failure.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws unless the error is within the tolerance. NaN is not.
inline void require_close(const std::string& what, double error, double tolerance) {
  if (!(error <= tolerance)) {
    throw std::runtime_error("wrong " + what + ": relative error " + std::to_string(error));
  }
}

/// The inputs and expected results for `spec`, which neighbouring cases share. The reference lasts
/// until another spec is asked for.
template <class Problem, class Spec>
const Problem& shared_problem(const Spec& spec) {
  // Never destroyed: the CUDA runtime may be gone before static destructors run.
  static auto& latest = *new std::optional<Problem>;
  if (!latest || latest->spec != spec) {
    latest.emplace(spec);
  }
  return *latest;
}

}  // namespace ocd::bench
