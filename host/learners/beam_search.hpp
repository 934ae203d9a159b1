// Batched beam search over any policy. It runs on the device, and the host only reads the result.
#pragma once

#include <vector>

#include "host/learners/roll_in.hpp"
#include "ops/model/beam.hpp"

namespace ocd {

struct Hypothesis {
  std::vector<Token> actions;  ///< The last is the end token, unless the cap cut it off.
  float log_probability = 0;
  float score = 0;
};

class BeamSearch {
 public:
  /// Only takes its memory. `caps` has each example's most steps, from 1 to `capacity`.
  BeamSearch(ops::Arena& arena, Device& device, const ops::BeamOptions& options,
             View<const std::int32_t, 1> caps, Index capacity, Index vocabulary);

  /// Each example's best hypotheses, best first. The policy has `options.width` rows an example.
  std::vector<std::vector<Hypothesis>> operator()(Policy& policy);

 private:
  void search(Policy& policy, ops::Range examples);
  std::vector<std::vector<Hypothesis>> read();

  Device& device_;
  ops::Beams beams_;
};

}  // namespace ocd
