// One language of Mozilla Common Voice.
#pragma once

#include <vector>

#include "host/data/corpora/corpus.hpp"

namespace ocd {

/// Reads train.tsv, dev.tsv and test.tsv. Without a train.tsv, it splits validated.tsv by speaker.
std::vector<Split> prepare_commonvoice(const PrepareOptions& options);

}  // namespace ocd
