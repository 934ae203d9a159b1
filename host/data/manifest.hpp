// Speech manifests: JSON Lines with NeMo's keys.
//
//   {"audio_filepath": "wav/a.wav", "text": "one two", "offset": 0.5, "duration": 1.25,
//    "id": "a", "speaker": "theo"}
//
// Only `audio_filepath` is required. It is absolute, or relative to the manifest. A row without it
// may have `feature_filepath`, the location of a matrix in a Kaldi archive. A null counts as
// absent, as does a duration of 0, and other keys are ignored.
//
// Ids are unique and hold no white space. The default id is the audio file's name without its
// extension, then "@" and the offset in milliseconds if there is one. Where those clash, the whole
// path as written stands for the name, and rows that are still alike get "#2", "#3" and so on.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "host/data/lines.hpp"

namespace ocd {

struct Utterance {
  std::string id;
  std::filesystem::path audio;
  std::optional<std::string> text;  ///< Normalised.
  double offset = 0;                ///< Seconds into the audio file.
  std::optional<double> duration;   ///< Seconds. Without it, the rest of the file.
  std::string speaker;
  std::string origin;                         ///< "file:line", for errors.
  std::optional<std::string> predicted_text;  ///< `pred_text`, which NeMo's recognisers add.
  /// Instead of audio: a matrix of ready features in a Kaldi archive, such as "/data/a.ark:17".
  std::string features;
};

/// Throws InputError if the manifest is malformed or empty. The audio files are not opened.
std::vector<Utterance> read_manifest(const std::filesystem::path& path);

/// Manifests (.jsonl, .ndjson, .json, .manifest) and audio files (all else), in the order given.
std::vector<Utterance> read_utterances(const std::vector<std::filesystem::path>& inputs);

/// For those who need no audio: paths stay as written, and a row that has an id may lack one.
std::vector<Utterance> parse_manifest(const std::vector<Line>& lines);

/// Throws InputError at the first utterance that has no text. An empty text is a transcript.
void require_transcripts(const std::vector<Utterance>& utterances);

/// Paths are written as they are, so each must be absolute or relative to the manifest.
void write_manifest(const std::filesystem::path& path, const std::vector<Utterance>& utterances);

}  // namespace ocd
