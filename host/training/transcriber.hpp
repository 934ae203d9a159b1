// Decoding a set of utterances. Those of like length share a batch, which changes no transcript.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "host/scoring/error_rate.hpp"
#include "host/training/batch.hpp"
#include "host/training/model.hpp"

namespace ocd {

struct Transcript {
  std::string text;
  bool capped = false;         ///< The model had not ended it when it was cut off.
  std::vector<Token> actions;  ///< With the end token, if it has one.
};

struct ScoredTranscript : Transcript {
  float log_probability = 0;
  float score = 0;
};

/// The first of each list.
std::vector<Transcript> best_of(const std::vector<std::vector<ScoredTranscript>>& lists);

class Transcriber {
 public:
  /// Keeps a reference to the model, and to the speech's features.
  Transcriber(const DeviceModel& model, const SpeechSet& speech);

  /// The best transcript of each utterance, in their order. By default the search is greedy.
  std::vector<Transcript> best(const ops::BeamOptions& options = {});

  /// Up to `options.best` different transcripts of each utterance, best first, and at least one.
  std::vector<std::vector<ScoredTranscript>> search(const ops::BeamOptions& options);

  /// For each action of an utterance's transcript, the weights that it put on the encoder's frames.
  std::vector<std::vector<float>> attention(int utterance, const Transcript& transcript);

 private:
  struct Decoding;
  using Decode = std::function<void(Decoding& decoding, std::span<const int> chosen)>;

  /// Feeds all the utterances that have frames, batch by batch.
  void for_each_batch(const ops::BeamOptions& options, const Decode& decode);
  void run_batch(std::span<const int> chosen, const ops::BeamOptions& options, bool keeps_history,
                 const Decode& decode);
  Transcript transcript_of(std::vector<Token> actions) const;

  const DeviceModel& model_;
  Examples examples_;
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
