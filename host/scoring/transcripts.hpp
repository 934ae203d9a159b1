// Files of transcripts, and their pairing by id.
//
// A file is in one of three formats:
//   a manifest      if it opens with a JSON object;
//   words (id)      sclite's trn, if it is named .trn or every line ends so;
//   id words        otherwise. An id alone is an empty transcript.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ocd {

/// Both texts are normalised.
struct TranscriptPair {
  std::string id;
  std::string reference;
  std::string hypothesis;
};

/// Pairs in the order of the references. In a manifest of hypotheses, `pred_text` goes before
/// `text`. Throws InputError on an id that is missing, extra or repeated.
std::vector<TranscriptPair> read_transcript_pairs(const std::filesystem::path& references,
                                                  const std::filesystem::path& hypotheses);

}  // namespace ocd
