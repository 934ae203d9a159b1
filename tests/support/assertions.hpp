// Predicates for EXPECT_TRUE. A NaN passes none of the comparisons.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "tests/reference/error.hpp"

namespace ocd::test {

/// Each element lies within its own bound of the expected one.
inline testing::AssertionResult within(const std::vector<double>& actual,
                                       const std::vector<double>& expected,
                                       const std::vector<double>& bounds) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure()
           << "there are " << actual.size() << " elements, not " << expected.size();
  }
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (!(std::abs(actual[i] - expected[i]) <= bounds[i])) {
      return testing::AssertionFailure()
             << "element " << i << " of " << actual.size() << " is " << actual[i] << ", not within "
             << bounds[i] << " of " << expected[i];
    }
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult within(const std::vector<double>& actual,
                                       const std::vector<double>& expected, double bound) {
  return within(actual, expected, std::vector(expected.size(), bound));
}

inline testing::AssertionResult identical(const std::vector<double>& actual,
                                          const std::vector<double>& expected) {
  return within(actual, expected, 0.0);
}

/// The relative error in the Euclidean norm is at most `tolerance`. One wrong element can hide in
/// the norm of a large array, so the relative error in the maximum norm is held to twice that.
inline testing::AssertionResult close(const std::vector<double>& actual,
                                      const std::vector<double>& expected, double tolerance) {
  double largest = 0;
  for (const double value : expected) {
    largest = std::max(largest, std::abs(value));
  }
  testing::AssertionResult elements = within(actual, expected, 2 * tolerance * largest);
  const double error = reference::relative_error(actual, expected);
  if (elements && error <= tolerance) {
    return elements;
  }
  return testing::AssertionFailure()
         << "the relative error is " << error << " against a tolerance of " << tolerance << ". "
         << elements.message();
}

/// `call` throws std::invalid_argument, with a message that mentions `argument`.
inline testing::AssertionResult refuses(std::string_view argument,
                                        const std::function<void()>& call) {
  try {
    call();
  } catch (const std::invalid_argument& error) {
    if (std::string_view(error.what()).find(argument) != std::string_view::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << '"' << error.what() << "\" does not name " << argument;
  }
  return testing::AssertionFailure() << "a bad " << argument << " was accepted";
}

}  // namespace ocd::test
