// Random pairs of token sequences, and the reference's answers for a few of them.
#pragma once

#include <ocd/oracle.hpp>

#include <cstdint>
#include <map>
#include <vector>

#include "bench/device.hpp"
#include "tests/reference/oracle.hpp"

namespace ocd::bench {

inline constexpr Token kEndToken = 0;

struct OracleSpec {
  Index batch = 0;
  Index length = 0;  ///< Of every reference, and the most for a hypothesis.
  Token vocabulary = 0;
  /// Hypotheses are their references with an edit at a fifth of the places, or else unrelated.
  bool noisy_copies = true;

  bool operator==(const OracleSpec&) const = default;
};

/// A batch on the device, time-major and padded with the end token.
class DeviceSequences {
 public:
  DeviceSequences() = default;
  DeviceSequences(const std::vector<reference::Tokens>& sequences, Index padded_length);

  const Sequences& view() const { return view_; }

 private:
  Buffer tokens_;
  Buffer lengths_;
  Sequences view_;
};

struct OracleProblem {
  explicit OracleProblem(const OracleSpec& wanted);

  OracleSpec spec;
  DeviceSequences references;
  DeviceSequences hypotheses;
  double cells = 0;  ///< Of all the pairs' tables.
  /// For a few pairs, by their place in the batch: the completions of each prefix.
  std::map<Index, std::vector<reference::Completion>> expected;
};

}  // namespace ocd::bench
