// LibriSpeech and Mini LibriSpeech.
#pragma once

#include <vector>

#include "host/data/corpora/corpus.hpp"

namespace ocd {

/// The train parts together train, dev-other or else dev-clean validates, and test-clean tests.
/// Every part but those that train also gets a manifest of its own name.
std::vector<Split> prepare_librispeech(const PrepareOptions& options);

}  // namespace ocd
