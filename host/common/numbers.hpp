// Numbers in text files, whatever the locale.
#pragma once

#include <charconv>
#include <string_view>

#include "host/common/error.hpp"

namespace ocd {

/// Throws InputError, which says that `expected` was expected, unless all of `text` is a Number.
template <class Number>
Number parse_number(std::string_view text, std::string_view expected) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw InputError("expected ", expected, ", but found \"", text, '"');
  }
  return number;
}

}  // namespace ocd
