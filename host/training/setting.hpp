// One key of a recipe, bound to the field that it sets.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "host/common/error.hpp"

namespace ocd {

using Json = nlohmann::ordered_json;

struct Setting {
  std::string key;
  std::string help;
  std::function<Json()> get;
  std::function<void(const Json&)> set;  ///< Throws InputError on a value that does not fit.
};

template <class T>
Setting number_setting(const char* key, T& field, double low, double high, const char* help) {
  constexpr bool kWhole = std::is_integral_v<T>;
  const auto get = [&field]() -> Json {
    if constexpr (std::is_same_v<T, float>) {
      // By way of its shortest digits, or 0.1 would be written as 0.10000000149.
      char digits[32];
      return Json::parse(digits, std::to_chars(digits, std::end(digits), field).ptr);
    }
    return field;
  };
  const auto set = [&field, key, low, high](const Json& value) {
    const double number = value.is_number() ? value.get<double>() : NAN;
    if (!(number >= low && number <= high) || (kWhole && number != std::floor(number))) {
      const auto show = [](double bound) {
        return kWhole ? message(std::llround(bound)) : message(bound);
      };
      throw InputError(key, ": expected a ", kWhole ? "whole " : "", "number from ", show(low),
                       " to ", show(high), ", found ",
                       value.dump(-1, ' ', false, Json::error_handler_t::replace));
    }
    field = static_cast<T>(number);
  };
  return {key, help, get, set};
}

template <class T>
using Choices = std::vector<std::pair<std::string_view, T>>;

/// Names are read in any letter case.
template <class T>
Setting choice_setting(const char* key, T& field, const std::type_identity_t<Choices<T>>& choices,
                       const char* help) {
  std::string names;
  for (const auto& choice : choices) {
    names += message(names.empty() ? "" : ", ", choice.first);
  }
  const auto get = [&field, choices]() -> Json {
    return std::ranges::find(choices, field, &Choices<T>::value_type::second)->first;
  };
  const auto set = [&field, key, choices, names](const Json& value) {
    const std::string given = value.is_string() ? value.get<std::string>() : value.dump();
    const auto found = std::ranges::find_if(choices, [&](const auto& choice) {
      return std::ranges::equal(given, choice.first, {},
                                [](unsigned char c) { return std::tolower(c); });
    });
    if (found == choices.end()) {
      throw InputError(key, ": expected one of ", names, ", found \"", given, '"');
    }
    field = found->second;
  };
  return {key, message(help, ": ", names), get, set};
}

}  // namespace ocd
