// Independent pieces of work that may fail, such as one for each file.
#pragma once

#include <cstddef>
#include <functional>

namespace ocd {

/// Hears how many jobs are done. It is called from any thread, but from one at a time.
using ProgressCallback = std::function<void(std::size_t done)>;

/// Runs job(0) to job(count - 1) on OpenMP's threads. If some throw, the exception of the first in
/// index order is rethrown, whatever the timing, and later jobs may not have run.
void run_jobs(std::size_t count, const std::function<void(std::size_t index)>& job,
              const ProgressCallback& progress = {});

}  // namespace ocd
