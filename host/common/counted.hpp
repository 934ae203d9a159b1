#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ops/message.hpp"

namespace ocd {

/// "1 word", "2 words".
inline std::string counted(std::int64_t count, std::string_view noun) {
  return message(count, ' ', noun, count == 1 ? "" : "s");
}

}  // namespace ocd
