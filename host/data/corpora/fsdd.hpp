// Connected digits from the Free Spoken Digit Dataset, or any folder of files named as its are.
#pragma once

#include <vector>

#include "host/data/corpora/corpus.hpp"

namespace ocd {

/// Joins the clips {digit}_{speaker}_{take}.wav into strings of 1 to 7 digits by one speaker, with
/// 0 to 100 ms of silence after each. Takes 0-4 test, 5-7 validate and the rest train, and a split
/// uses its clips about equally often. String i of a split depends only on the seed and the split's
/// clips.
std::vector<Split> prepare_fsdd(const PrepareOptions& options);

}  // namespace ocd
