// The body of a benchmark program's main().
#pragma once

#include <functional>

#include "bench/case.hpp"

namespace ocd::bench {

/// Times the cases that Google Benchmark's flags select. Under a simulator it only checks the tiny
/// ones. Returns the exit status: 1 if a case of ours failed, or if any case broke the device.
int run_cases(int argc, char** argv, const std::function<Cases(Scale)>& list_cases);

}  // namespace ocd::bench
