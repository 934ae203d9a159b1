// The acoustic features of utterances: log-mel energies of their audio, or Kaldi's ready matrices.
#pragma once

#include <vector>

#include "host/common/jobs.hpp"
#include "host/data/feature_set.hpp"
#include "host/data/filterbank.hpp"
#include "host/data/manifest.hpp"

namespace ocd {

/// It refers to `utterances`. An InputError from it opens with the utterance's origin.
FeatureSet::Source feature_source(const std::vector<Utterance>& utterances,
                                  const FeatureOptions& options);

/// Reads and analyses the utterances in parallel, into a temporary file that has no name. If some
/// are bad, the InputError is that of the first.
FeatureSet compute_features(const std::vector<Utterance>& utterances, const FeatureOptions& options,
                            const ProgressCallback& progress = {});

}  // namespace ocd
