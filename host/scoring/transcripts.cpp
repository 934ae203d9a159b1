#include "host/scoring/transcripts.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "host/common/error.hpp"
#include "host/common/files.hpp"
#include "host/data/ids.hpp"
#include "host/data/lines.hpp"
#include "host/data/manifest.hpp"
#include "host/data/text.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;

enum class Side : std::uint8_t { reference, hypothesis };

struct Transcript {
  std::string id;
  std::string text;
  std::string origin;
};

/// A trn line may open with a brace too, but no quote follows it.
bool opens_as_json(const Line& line) {
  const std::string text = join_words(split_words(line.text), "");
  return text.starts_with("{\"") || text.starts_with("[{") || text == "{" || text == "[";
}

std::vector<Transcript> from_manifest(const std::vector<Line>& lines, Side side) {
  std::vector<Utterance> utterances = parse_manifest(lines);
  for (Utterance& utterance : utterances) {
    if (side == Side::hypothesis && utterance.predicted_text) {
      utterance.text = utterance.predicted_text;
    }
  }
  require_transcripts(utterances);

  std::vector<Transcript> transcripts;
  transcripts.reserve(utterances.size());
  for (const Utterance& utterance : utterances) {
    transcripts.push_back({utterance.id, utterance.text.value_or(""), utterance.origin});
  }
  return transcripts;
}

bool is_trn_comment(const Line& line) {
  return line.text.starts_with(";;");
}

std::optional<Transcript> match_trn_line(const Line& line) {
  const std::string text = normalize_text(line.text);
  const std::size_t open = text.rfind('(');
  if (open == std::string::npos || !text.ends_with(')')) {
    return std::nullopt;
  }
  std::string id = normalize_text(text.substr(open + 1, text.size() - open - 2));
  if (id.empty()) {
    return std::nullopt;
  }
  return Transcript{std::move(id), normalize_text(text.substr(0, open)), line.origin};
}

bool is_trn(const fs::path& path, const std::vector<Line>& lines) {
  return lowercase_extension(path) == ".trn" || std::ranges::all_of(lines, [](const Line& line) {
           return is_trn_comment(line) || match_trn_line(line);
         });
}

std::vector<Transcript> from_trn(const std::vector<Line>& lines) {
  std::vector<Transcript> transcripts;
  for (const Line& line : lines) {
    if (is_trn_comment(line)) {
      continue;
    }
    std::optional<Transcript> transcript = match_trn_line(line);
    if (!transcript) {
      throw InputError(line.origin, ": a trn line must end with its id, as in \"some words (id)\"");
    }
    if (transcript->text.find('/', transcript->text.find('{')) != std::string::npos) {
      throw InputError(line.origin, ": alternatives such as \"{ a / b }\" are not supported");
    }
    transcripts.push_back(std::move(*transcript));
  }
  return transcripts;
}

std::vector<Transcript> from_id_lines(const std::vector<Line>& lines) {
  std::vector<Transcript> transcripts;
  for (const Line& line : lines) {
    const std::vector<std::string> words = split_words(line.text);
    transcripts.push_back({words.front(), join_words(std::span(words).subspan(1)), line.origin});
  }
  return transcripts;
}

struct TranscriptFile {
  fs::path path;
  std::vector<Transcript> transcripts;
  IdIndex ids;
};

TranscriptFile read_transcripts(const fs::path& path, Side side) {
  const std::vector<Line> lines = read_lines(path);
  TranscriptFile file{path};
  if (!lines.empty() && opens_as_json(lines.front())) {
    file.transcripts = from_manifest(lines, side);
  } else {
    file.transcripts = is_trn(path, lines) ? from_trn(lines) : from_id_lines(lines);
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

}  // namespace

std::vector<TranscriptPair> read_transcript_pairs(const fs::path& references,
                                                  const fs::path& hypotheses) {
  const TranscriptFile reference_file = read_transcripts(references, Side::reference);
  const TranscriptFile hypothesis_file = read_transcripts(hypotheses, Side::hypothesis);
  require_ids_in(hypothesis_file, reference_file.transcripts);
  require_ids_in(reference_file, hypothesis_file.transcripts);

  std::vector<TranscriptPair> pairs;
  for (const Transcript& reference : reference_file.transcripts) {
    const std::size_t position = hypothesis_file.ids.find(reference.id).value();
    pairs.push_back({reference.id, reference.text, hypothesis_file.transcripts[position].text});
  }
  return pairs;
}

}  // namespace ocd
