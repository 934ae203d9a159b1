// Greedy decoding of a set of utterances.
#pragma once

#include <string>
#include <vector>

#include "host/scoring/error_rate.hpp"
#include "host/training/model.hpp"

namespace ocd {

struct Transcript {
  std::string text;
  bool capped = false;  ///< The model had not ended it when it was cut off.
};

class Transcriber {
 public:
  explicit Transcriber(const DeviceModel& model) : model_(model) {}

  /// A transcript for each utterance, in their order. Utterances of like length share a batch.
  std::vector<Transcript> operator()(const FeatureSet& features);

 private:
  const DeviceModel& model_;
  Buffer memory_;  ///< Grows to the largest batch so far.
};

struct Evaluation {
  ErrorRates rates;
  Index utterances = 0;
  Index capped = 0;
};

/// Every utterance must have a text.
Evaluation evaluate(const std::vector<Utterance>& utterances,
                    const std::vector<Transcript>& transcripts);

}  // namespace ocd
