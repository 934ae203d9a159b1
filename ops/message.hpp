// Builds the text of an error.
#pragma once

#include <sstream>
#include <string>

namespace ocd {

template <class... Parts>
std::string message(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

}  // namespace ocd
