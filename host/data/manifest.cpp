#include "host/data/manifest.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <string_view>
#include <unordered_map>

#include "host/common/files.hpp"
#include "host/common/origin.hpp"
#include "host/data/ids.hpp"
#include "host/data/text.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

Json parse_object(const std::string& text) {
  constexpr std::string_view kExpected = "expected one JSON object on each line";
  try {
    Json row = Json::parse(text);
    if (!row.is_object()) {
      throw InputError(kExpected, ", but found a JSON ", row.type_name());
    }
    return row;
  } catch (const Json::exception& error) {
    // The parser's message opens with its code and a line number, which is always 1.
    const std::string_view what = error.what();
    const std::size_t column = what.find("column");
    throw InputError(kExpected, "; ", what.substr(column < what.size() ? column : 0));
  }
}

std::optional<std::string> string_field(const Json& row, const char* key) {
  const Json value = row.value(key, Json());
  if (value.is_null()) {
    return std::nullopt;
  }
  if (!value.is_string()) {
    throw InputError('"', key, "\" must be a string, but is ", value.dump());
  }
  return value.get<std::string>();
}

std::optional<std::string> text_field(const Json& row, const char* key) {
  const std::optional<std::string> text = string_field(row, key);
  return text ? std::optional(normalize_text(*text)) : std::nullopt;
}

/// Corpora often number their speakers and utterances.
std::string name_field(const Json& row, const char* key) {
  const Json value = row.value(key, Json());
  return value.is_number_integer() ? value.dump() : text_field(row, key).value_or("");
}

double seconds_field(const Json& row, const char* key) {
  const Json value = row.value(key, Json());
  if (value.is_null()) {
    return 0;
  }
  // A manifest that was converted from a table has its numbers in quotes.
  const Json number =
      value.is_string() ? Json::parse(value.get<std::string>(), nullptr, /*allow_exceptions=*/false)
                        : value;
  if (!number.is_number() || number.get<double>() < 0) {
    throw InputError('"', key, "\" must be a number of seconds, 0 or more, but is ", value.dump());
  }
  return number.get<double>();
}

Utterance parse_row(const Line& line) {
  return with_origin(line.origin, [&] {
    const Json row = parse_object(line.text);
    const double duration = seconds_field(row, "duration");
    const std::string audio = string_field(row, "audio_filepath").value_or("");
    return Utterance{
        .id = name_field(row, "id"),
        .audio = audio,
        .text = text_field(row, "text"),
        .offset = seconds_field(row, "offset"),
        .duration = duration > 0 ? std::optional(duration) : std::nullopt,
        .speaker = name_field(row, "speaker"),
        .origin = line.origin,
        .predicted_text = text_field(row, "pred_text"),
        .features = audio.empty() ? string_field(row, "feature_filepath").value_or("") : ""};
  });
}

Json to_row(const Utterance& utterance) {
  Json row = {{"id", utterance.id}};
  if (utterance.features.empty()) {
    row["audio_filepath"] = utterance.audio.string();
  } else {
    row["feature_filepath"] = utterance.features;
  }
  if (utterance.offset > 0) {
    row["offset"] = utterance.offset;
  }
  if (utterance.duration) {
    row["duration"] = *utterance.duration;
  }
  if (!utterance.speaker.empty()) {
    row["speaker"] = utterance.speaker;
  }
  if (utterance.text) {
    row["text"] = *utterance.text;
  }
  if (utterance.predicted_text) {
    row["pred_text"] = *utterance.predicted_text;
  }
  return row;
}

/// The path of the audio or the features. Throws InputError if there is neither.
fs::path input_of(const Utterance& utterance) {
  if (utterance.audio.empty() && utterance.features.empty()) {
    throw InputError(utterance.origin, ": \"audio_filepath\" is missing or empty");
  }
  return utterance.features.empty() ? utterance.audio : fs::path(utterance.features);
}

std::string id_from(const fs::path& name, const Utterance& utterance) {
  const std::string id =
      with_origin(utterance.origin, [&] { return join_words(split_words(name.string()), "_"); });
  return utterance.offset > 0 ? message(id, '@', std::llround(utterance.offset * 1000)) : id;
}

/// Checks the ids that were given, and makes up the others.
void settle_ids(std::vector<Utterance>& utterances) {
  IdIndex ids;
  std::unordered_map<std::string, int> short_id_uses;
  for (const Utterance& utterance : utterances) {
    if (utterance.id.empty()) {
      ++short_id_uses[id_from(input_of(utterance).stem(), utterance)];
    } else {
      ids.add(utterance.id, utterance.origin);
    }
  }

  std::unordered_map<std::string, int> copies;
  for (Utterance& utterance : utterances) {
    if (!utterance.id.empty()) {
      continue;
    }
    const std::string short_id = id_from(input_of(utterance).stem(), utterance);
    const std::string base =
        short_id_uses[short_id] == 1 ? short_id : id_from(input_of(utterance), utterance);
    do {
      const int copy = ++copies[base];
      utterance.id = copy == 1 ? base : message(base, '#', copy);
    } while (ids.find(utterance.id));
    ids.add(utterance.id, utterance.origin);
  }
}

/// Gathers utterances from several places. Their paths stay as written until ids have been made
/// from them, so that an id does not depend on the working directory.
class UtteranceList {
 public:
  void add(Utterance utterance, const fs::path& folder) {
    paths_.push_back(folder / input_of(utterance));
    utterances_.push_back(std::move(utterance));
  }

  void add_manifest(const fs::path& path) {
    const std::vector<Line> lines = read_lines(path);
    if (lines.empty()) {
      throw InputError(path.string(), ": the manifest is empty");
    }
    for (const Line& line : lines) {
      add(parse_row(line), path.parent_path());
    }
  }

  std::vector<Utterance> finish() && {
    settle_ids(utterances_);
    for (std::size_t i = 0; i < utterances_.size(); ++i) {
      if (utterances_[i].features.empty()) {
        utterances_[i].audio = std::move(paths_[i]);
      } else {
        utterances_[i].features = fs::absolute(paths_[i]);
      }
    }
    return std::move(utterances_);
  }

 private:
  std::vector<Utterance> utterances_;
  std::vector<fs::path> paths_;
};

bool is_named_as_manifest(const fs::path& path) {
  const std::string extension = lowercase_extension(path);
  return extension == ".jsonl" || extension == ".ndjson" || extension == ".json" ||
         extension == ".manifest";
}

}  // namespace

std::vector<Utterance> read_manifest(const fs::path& path) {
  UtteranceList list;
  list.add_manifest(path);
  return std::move(list).finish();
}

std::vector<Utterance> read_utterances(const std::vector<fs::path>& inputs) {
  UtteranceList list;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (is_named_as_manifest(inputs[i])) {
      list.add_manifest(inputs[i]);
    } else {
      list.add({.audio = inputs[i], .origin = message("input ", i + 1)}, {});
    }
  }
  return std::move(list).finish();
}

std::vector<Utterance> parse_manifest(const std::vector<Line>& lines) {
  std::vector<Utterance> utterances;
  utterances.reserve(lines.size());
  for (const Line& line : lines) {
    utterances.push_back(parse_row(line));
  }
  settle_ids(utterances);
  return utterances;
}

void require_transcripts(const std::vector<Utterance>& utterances) {
  for (const Utterance& utterance : utterances) {
    if (!utterance.text) {
      throw InputError(utterance.origin, ": the utterance \"", utterance.id, "\" has no \"text\"");
    }
  }
}

void write_manifest(const fs::path& path, const std::vector<Utterance>& utterances) {
  std::string lines;
  for (const Utterance& utterance : utterances) {
    try {
      lines += to_row(utterance).dump() + '\n';
    } catch (const Json::type_error&) {
      throw InputError("a manifest cannot hold ", input_of(utterance).string(),
                       ", as that name is not UTF-8");
    }
  }
  write_file_atomically(path, lines);
}

}  // namespace ocd
