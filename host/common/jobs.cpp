#include "host/common/jobs.hpp"

#include <atomic>
#include <exception>
#include <mutex>

namespace ocd {

void run_jobs(std::size_t count, const std::function<void(std::size_t index)>& job,
              const ProgressCallback& progress) {
  std::mutex mutex;
  std::size_t done = 0;
  std::atomic<std::size_t> first_failure = count;
  std::exception_ptr failure;

#pragma omp parallel for schedule(dynamic)
  for (std::size_t index = 0; index < count; ++index) {
    if (index > first_failure) {
      continue;
    }
    try {
      job(index);
      if (progress) {
        const std::scoped_lock lock(mutex);
        progress(++done);
      }
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (index < first_failure) {
        first_failure = index;
        failure = std::current_exception();
      }
    }
  }

  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace ocd
