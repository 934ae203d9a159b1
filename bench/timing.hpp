// Checks a trial, and times it with CUDA events.
#pragma once

#include "bench/case.hpp"

namespace ocd::bench {

struct Timing {
  double seconds = 0;       ///< For one call: the median over the replays.
  int calls_per_graph = 0;  ///< 0 if the calls were launched eagerly.
};

/// Runs the trial as `verify_and_time` would, and verifies it.
void verify_only(const Trial& trial, Launch launch);

/// Verifies a replay of the trial's graph, then times replays for about 30 ms. Short work is
/// repeated inside the graph, so that the graph's own launch does not count.
Timing verify_and_time(const Trial& trial, Launch launch);

}  // namespace ocd::bench
