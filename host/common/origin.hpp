// Tells the user where in their input an error arose.
#pragma once

#include <string_view>

#include "host/common/error.hpp"

namespace ocd {

/// Returns `action()`, and puts `origin`, such as "train.jsonl:7", before any InputError from it.
template <class Action>
auto with_origin(std::string_view origin, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw InputError(origin, ": ", error.what());
  }
}

}  // namespace ocd
