#pragma once

#include <cstdlib>
#include <string_view>

namespace ocd::bench {

/// Whether the device is a simulator, whose times must never be reported.
inline bool simulated() {
  const char* flag = std::getenv("GPUSIM");
  return flag != nullptr && std::string_view(flag) == "1";
}

}  // namespace ocd::bench
