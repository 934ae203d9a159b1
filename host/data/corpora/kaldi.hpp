// Corpora that a Kaldi recipe has prepared.
#pragma once

#include <vector>

#include "host/data/corpora/corpus.hpp"

namespace ocd {

/// One data directory gives all.jsonl, and train and valid split from it by speaker. A folder of
/// them gives a manifest for each, and their names say which train, validate and test.
std::vector<Split> prepare_kaldi(const PrepareOptions& options);

/// train_si284, test_dev93 and test_eval92, without the words in angle brackets, such as <NOISE>.
std::vector<Split> prepare_wsj(const PrepareOptions& options);

}  // namespace ocd
