#pragma once

#include <stdexcept>

#include "ops/message.hpp"

namespace ocd {

/// Something that the user gave is wrong: a file, a flag or a setting. The command exits with 2.
class InputError : public std::runtime_error {
 public:
  template <class... Parts>
  explicit InputError(const Parts&... parts) : std::runtime_error(message(parts...)) {}
};

}  // namespace ocd
