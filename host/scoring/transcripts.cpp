#include "host/scoring/transcripts.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "host/common/counted.hpp"
#include "host/common/error.hpp"
#include "host/common/files.hpp"
#include "host/common/origin.hpp"
#include "host/data/ids.hpp"
#include "host/data/lines.hpp"
#include "host/data/manifest.hpp"
#include "host/data/text.hpp"
#include "host/scoring/trn.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;

struct Transcript {
  std::string id;
  WordGraph words;
  std::string origin;
  std::string speaker;
};

struct TranscriptFile {
  fs::path path;
  std::vector<Transcript> transcripts;
  IdIndex ids;
};

/// A trn line may open with a brace too, but no quote follows it.
bool opens_as_json(const Line& line) {
  const std::string text = join_words(split_words(line.text), "");
  return text.starts_with("{\"") || text.starts_with("[{") || text == "{" || text == "[";
}

std::vector<Transcript> from_manifest(const std::vector<Line>& lines, bool predicted) {
  std::vector<Utterance> utterances = parse_manifest(lines);
  for (Utterance& utterance : utterances) {
    if (predicted && utterance.predicted_text) {
      utterance.text = utterance.predicted_text;
    }
  }
  require_transcripts(utterances);

  std::vector<Transcript> transcripts;
  transcripts.reserve(utterances.size());
  for (const Utterance& utterance : utterances) {
    transcripts.push_back({utterance.id, plain_words(utterance.text.value_or("")), utterance.origin,
                           utterance.speaker});
  }
  return transcripts;
}

bool is_trn(const fs::path& path, const std::vector<Line>& lines,
            const TranscriptFile* references) {
  if (lowercase_extension(path) == ".trn") {
    return true;
  }
  const auto fits_trn = [](const Line& line) {
    return is_trn_comment(line.text) || split_trn_line(line.text);
  };
  const auto opens_with_id = [&](const Line& line) {
    return references->ids.find(split_words(line.text).front()).has_value();
  };
  const auto ends_with_id = [&](const Line& line) {
    const std::optional<TrnLine> parts = split_trn_line(line.text);
    return parts && references->ids.find(parts->id);
  };
  return std::ranges::all_of(lines, fits_trn) &&
         (!references || std::ranges::all_of(lines, ends_with_id) ||
          !std::ranges::all_of(lines, opens_with_id));
}

std::vector<Transcript> from_trn(const std::vector<Line>& lines) {
  std::vector<Transcript> transcripts;
  for (const Line& line : lines) {
    if (is_trn_comment(line.text)) {
      continue;
    }
    const std::optional<TrnLine> parts = split_trn_line(line.text);
    if (!parts) {
      throw InputError(line.origin, ": a trn line must end with its id, as in \"some words (id)\"");
    }
    transcripts.push_back(
        {parts->id, with_origin(line.origin, [&] { return parse_trn_markup(parts->markup); }),
         line.origin});
  }
  return transcripts;
}

std::vector<Transcript> from_id_lines(const std::vector<Line>& lines) {
  std::vector<Transcript> transcripts;
  for (const Line& line : lines) {
    const std::vector<std::string> words = split_words(line.text);
    transcripts.push_back(
        {words.front(), plain_words(join_words(std::span(words).subspan(1))), line.origin});
  }
  return transcripts;
}

/// Reads hypotheses if it is given their references.
TranscriptFile read_transcripts(const fs::path& path, const TranscriptFile* references = nullptr) {
  const std::vector<Line> lines = read_lines(path);
  TranscriptFile file{path};
  if (!lines.empty() && opens_as_json(lines.front())) {
    file.transcripts = from_manifest(lines, references != nullptr);
  } else {
    file.transcripts = is_trn(path, lines, references) ? from_trn(lines) : from_id_lines(lines);
  }
  if (file.transcripts.empty()) {
    throw InputError(path.string(), ": the file holds no transcripts");
  }
  for (const Transcript& transcript : file.transcripts) {
    file.ids.add(transcript.id, transcript.origin);
  }
  return file;
}

void require_ids_in(const TranscriptFile& other, const std::vector<Transcript>& transcripts) {
  const auto is_absent = [&](const Transcript& entry) { return !other.ids.find(entry.id); };
  const auto first = std::ranges::find_if(transcripts, is_absent);
  if (first != transcripts.end()) {
    throw InputError(first->origin, ": the id \"", first->id, "\" is not in ", other.path.string(),
                     ", which lacks ", std::ranges::count_if(transcripts, is_absent), " of the ",
                     transcripts.size(), " ids");
  }
}

std::string own_speaker(const TranscriptPair& pair) {
  if (!pair.speaker.empty()) {
    return pair.speaker;
  }
  const std::size_t dash = pair.id.find('-');
  const std::size_t end = dash == std::string::npos ? pair.id.find('_') : dash;
  if (end == 0 || end == std::string::npos) {
    throw InputError("the id \"", pair.id,
                     R"(" names no speaker before a "-" or "_"; give the speakers with --utt2spk)");
  }
  return pair.id.substr(0, end);
}

std::vector<std::string> listed_speakers(const std::vector<TranscriptPair>& pairs,
                                         const fs::path& utt2spk) {
  IdIndex ids;
  std::vector<std::string> listed;
  for (const Line& line : read_lines(utt2spk)) {
    const std::vector<std::string> fields = split_words(line.text);
    if (fields.size() != 2) {
      throw InputError(line.origin, ": expected an id and a speaker; found ",
                       counted(std::ssize(fields), "field"));
    }
    ids.add(fields[0], line.origin);
    listed.push_back(fields[1]);
  }
  std::vector<std::string> speakers;
  for (const TranscriptPair& pair : pairs) {
    const std::optional<std::size_t> position = ids.find(pair.id);
    if (!position) {
      throw InputError(utt2spk.string(), ": the id \"", pair.id, "\" has no speaker");
    }
    speakers.push_back(listed[*position]);
  }
  return speakers;
}

}  // namespace

std::string transcript_line(TranscriptFormat format, std::string_view id, std::string_view text) {
  if (split_words(id).size() != 1) {
    throw InputError("an id must be one word; found \"", id, '"');
  }
  const std::string line =
      format == TranscriptFormat::trn ? trn_line(id, text) : normalize_text(message(id, ' ', text));
  return line + '\n';
}

std::vector<TranscriptPair> read_transcript_pairs(const fs::path& references,
                                                  const fs::path& hypotheses) {
  const TranscriptFile reference_file = read_transcripts(references);
  const TranscriptFile hypothesis_file = read_transcripts(hypotheses, &reference_file);
  require_ids_in(hypothesis_file, reference_file.transcripts);
  require_ids_in(reference_file, hypothesis_file.transcripts);

  std::vector<TranscriptPair> pairs;
  for (const Transcript& reference : reference_file.transcripts) {
    const std::size_t position = hypothesis_file.ids.find(reference.id).value();
    const Transcript& hypothesis = hypothesis_file.transcripts[position];
    pairs.push_back({reference.id, reference.words, hypothesis.words,
                     reference.speaker.empty() ? hypothesis.speaker : reference.speaker});
  }
  return pairs;
}

std::vector<std::string> speakers_of(const std::vector<TranscriptPair>& pairs,
                                     const std::optional<fs::path>& utt2spk) {
  if (utt2spk) {
    return listed_speakers(pairs, *utt2spk);
  }
  std::vector<std::string> speakers(pairs.size());
  std::ranges::transform(pairs, speakers.begin(), own_speaker);
  return speakers;
}

}  // namespace ocd
