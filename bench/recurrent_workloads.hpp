// The recurrent work that ocd and cuDNN are both timed on.
#pragma once

#include <string>
#include <vector>

#include "bench/case.hpp"
#include "bench/recurrent_data.hpp"

namespace ocd::bench {

struct RecurrentWorkload {
  RecurrentSpec spec;
  Precision precision = Precision::bf16;
  Pass pass = Pass::forward;

  /// Such as "lstm/h256/b32/ragged/bf16/train".
  std::string name() const;
};

std::vector<RecurrentWorkload> recurrent_workloads(Scale scale);

/// The shapes on which each cluster size is tried.
std::vector<RecurrentWorkload> sweep_workloads(Scale scale);

}  // namespace ocd::bench
