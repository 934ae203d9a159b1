// A layer's random inputs, and the results that every implementation must reproduce.
//
// The fp64 reference would take minutes on a whole batch. So the expected results are those of the
// general strategy in fp32, which is first held to the reference on two short sequences through a
// layer of the same cell and width.
#pragma once

#include "bench/recurrent_data.hpp"

namespace ocd::bench {

class RecurrentProblem : public RecurrentData {
 public:
  explicit RecurrentProblem(const RecurrentSpec& wanted);

  /// Throws unless everything that the pass writes is as near as the precision allows.
  void verify(const LayerResults& results, Pass pass, Precision precision) const;

 private:
  LayerResults expected_;
};

}  // namespace ocd::bench
