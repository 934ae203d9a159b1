// CMU's Census corpus, AN4.
#pragma once

#include <vector>

#include "host/data/corpora/corpus.hpp"

namespace ocd {

/// Reads etc/an4_{train,test}.{fileids,transcription}, and holds out training speakers to validate.
std::vector<Split> prepare_an4(const PrepareOptions& options);

}  // namespace ocd
