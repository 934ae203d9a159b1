// Files of transcripts, and their pairing by id.
//
// A file is in one of three formats:
//   a manifest      if it opens with a JSON object;
//   words (id)      sclite's trn, if it is named .trn or every line ends so;
//   id words        otherwise. An id alone is an empty transcript.
// Hypotheses that fit both of the last two are read in the way that gives the references' ids.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/scoring/word_graph.hpp"

namespace ocd {

enum class TranscriptFormat { plain, trn };

/// One line, with its line end, that reads back as this id and the normalised text. Throws
/// InputError if the id is empty or holds white space.
std::string transcript_line(TranscriptFormat format, std::string_view id, std::string_view text);

struct TranscriptPair {
  std::string id;
  WordGraph reference;
  WordGraph hypothesis;
  std::string speaker;  ///< Empty unless a manifest names one.
};

/// Pairs in the order of the references. In a manifest of hypotheses, `pred_text` goes before
/// `text`. Throws InputError on an id that is missing, extra or repeated.
std::vector<TranscriptPair> read_transcript_pairs(const std::filesystem::path& references,
                                                  const std::filesystem::path& hypotheses);

/// The speaker of each pair, from a file of "id speaker" lines. Without one, it is the manifest's,
/// or else the id up to its first "-", or else its first "_". Throws InputError if there is none.
std::vector<std::string> speakers_of(const std::vector<TranscriptPair>& pairs,
                                     const std::optional<std::filesystem::path>& utt2spk);

}  // namespace ocd
