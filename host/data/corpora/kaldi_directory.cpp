#include "host/data/corpora/kaldi_directory.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>

#include "host/common/counted.hpp"
#include "host/common/files.hpp"
#include "host/common/jobs.hpp"
#include "host/common/numbers.hpp"
#include "host/common/origin.hpp"
#include "host/data/corpora/table.hpp"
#include "host/data/kaldi_archive.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;

constexpr double kDefaultFrameShift = 0.01;

/// The folders that a relative path may start from.
class SearchPath {
 public:
  /// A recipe runs in the folder above data/, which is most often two above the directory.
  explicit SearchPath(const fs::path& directory) {
    fs::path data = directory.parent_path();
    while (data.has_relative_path() && data.filename() != "data") {
      data = data.parent_path();
    }
    const fs::path two_above = directory.parent_path().parent_path();
    for (const fs::path& folder : {data.has_relative_path() ? data.parent_path() : two_above,
                                   two_above, directory, fs::current_path()}) {
      if (std::ranges::count(folders_, folder.native()) == 0) {
        folders_.push_back(folder);
      }
    }
  }

  /// The file's absolute path. Throws InputError if a relative one is nowhere, unless `may_lack`.
  fs::path resolve(const fs::path& file, bool may_lack = false) const {
    if (file.is_absolute()) {
      return file;
    }
    for (const std::string& folder : folders_) {
      if (is_file(folder / file)) {
        return fs::canonical((folder / file).parent_path()) / file.filename();
      }
    }
    if (!may_lack) {
      throw InputError("cannot find the file \"", file.string(), "\" in ",
                       join_words(folders_, " or "));
    }
    return folders_.front() / file;
  }

  /// The first folder that holds a file which the command names, or else the working folder.
  fs::path folder_for(const std::string& command) const {
    const std::vector<std::string> words = split_words(command);
    for (const std::string& folder : folders_) {
      if (std::ranges::any_of(words, [&](std::string word) {
            std::erase_if(word, [](char letter) { return letter == '"' || letter == '\''; });
            return !word.starts_with('/') && is_file(fs::path(folder) / word);
          })) {
        return folder;
      }
    }
    return fs::current_path();
  }

 private:
  std::vector<std::string> folders_;
};

/// Turns rows of wav.scp into audio files, or into commands that will write them.
class AudioSources {
 public:
  AudioSources(const fs::path& directory, const PrepareOptions& options,
               std::vector<AudioCommand>& commands)
      : search_path_(directory), options_(options), commands_(commands) {
    for (const AudioCommand& known : commands) {
      outputs_.emplace(std::pair(known.command.text, known.command.folder), known.output);
    }
  }

  const fs::path& audio_of(const TableRow& row) {
    fs::path& audio = recordings_[row.id];
    if (audio.empty()) {
      audio = with_origin(row.origin, [&] {
        return row.value.ends_with('|') ? add_command(row) : find_file(row.value);
      });
    }
    return audio;
  }

 private:
  fs::path find_file(const std::string& value) const {
    if (value.empty()) {
      throw InputError("expected an id and then a file or a command");
    }
    if (kaldi_archive_path(value).extension() == ".ark") {
      throw InputError("audio inside an archive is not read; write \"wav-copy ", value,
                       " - |\" instead, and give --run-commands");
    }
    return search_path_.resolve(value, options_.skip_bad_audio);
  }

  fs::path add_command(const TableRow& row) {
    const std::string text(trimmed(std::string_view(row.value).substr(0, row.value.size() - 1)));
    if (!options_.run_commands) {
      throw InputError("the audio comes from the shell command `", text,
                       "`; give --run-commands if you trust this file's commands, or --features to "
                       "take a feats.scp instead");
    }
    const fs::path folder = search_path_.folder_for(text);
    // Files are numbered, since an id need not be a safe name for one.
    const auto [entry, is_new] = outputs_.try_emplace(
        {text, folder}, message("wav/", std::setfill('0'), std::setw(6), commands_.size(), ".wav"));
    if (is_new) {
      commands_.push_back({{text, folder}, entry->second, row.origin});
    }
    return entry->second;
  }

  SearchPath search_path_;
  const PrepareOptions& options_;
  std::vector<AudioCommand>& commands_;
  std::unordered_map<std::string, fs::path> recordings_;
  std::map<std::pair<std::string, fs::path>, fs::path> outputs_;
};

/// Sets the utterance's times from "recording start end", and returns the row of its recording.
const TableRow& parse_segment(const std::string& value, const Table& recordings,
                              Utterance& utterance) {
  const std::vector<std::string> fields = split_words(value);
  if (fields.size() != 3) {
    throw InputError("expected an utterance, a recording, a start and an end, but found ",
                     counted(std::ssize(fields) + 1, "field"),
                     fields.size() == 4 ? "; pick a channel with a command in wav.scp" : "");
  }
  const auto start = parse_number<double>(fields[1], "a start in seconds");
  const auto end = parse_number<double>(fields[2], "an end in seconds");
  const bool runs_to_the_end = end == -1;
  if (!std::isfinite(start + end) || start < 0 || (end <= start && !runs_to_the_end)) {
    throw InputError("expected 0 <= start < end, but found ", fields[1], " and ", fields[2]);
  }
  utterance.offset = start;
  if (!runs_to_the_end) {
    utterance.duration = end - start;
  }
  const TableRow* recording = recordings.find(fields[0]);
  if (recording == nullptr) {
    throw InputError("the recording \"", fields[0], "\" has no line in wav.scp");
  }
  return *recording;
}

double read_frame_shift(const fs::path& path) {
  if (!is_file(path)) {
    return kDefaultFrameShift;
  }
  return with_origin(path.string(), [&] {
    const std::vector<Line> lines = read_lines(path);
    const auto shift = parse_number<double>(lines.size() == 1 ? trimmed(lines[0].text) : "",
                                            "one number of seconds");
    if (!(shift > 0 && std::isfinite(shift))) {
      throw InputError("expected a frame shift above 0, but found ", shift);
    }
    return shift;
  });
}

void add_features(const fs::path& directory, const Table& locations,
                  std::vector<Utterance>& utterances) {
  const SearchPath search_path(directory);
  const double frame_shift = read_frame_shift(directory / "frame_shift");
  std::vector<KaldiShape> shapes(utterances.size());
  run_jobs(utterances.size(), [&](std::size_t i) {
    const std::string& location = locations.rows()[i].value;
    with_origin(utterances[i].origin, [&] {
      if (location.ends_with('|')) {
        throw InputError("features are not read from a command; save them with copy-feats");
      }
      const fs::path archive = kaldi_archive_path(location);
      utterances[i].features =
          search_path.resolve(archive).native() + location.substr(archive.native().size());
      shapes[i] = read_kaldi_shape(utterances[i].features);
    });
  });
  for (std::size_t i = 0; i < utterances.size(); ++i) {
    if (shapes[i].rows == 0) {
      throw InputError(utterances[i].origin, ": the matrix is empty");
    }
    if (shapes[i].columns != shapes[0].columns) {
      throw InputError(utterances[i].origin, ": the matrix has ", shapes[i].columns,
                       " columns, but that of ", utterances[0].origin, " has ", shapes[0].columns);
    }
    utterances[i].duration = static_cast<double>(shapes[i].rows) / (1 / frame_shift);
  }
}

/// The table at `path`, which must have the ids of the `listing`. Empty if there is no such file.
Table read_labels(const fs::path& path, const Table& listing, const std::string& listing_name) {
  if (!is_file(path)) {
    return {};
  }
  Table labels(path);
  listing.require_ids_in(labels, path.string());
  labels.require_ids_in(listing, listing_name);
  return labels;
}

std::vector<Utterance> label_utterances(const fs::path& directory, const Table& listing,
                                        const std::string& listing_name) {
  const Table texts = read_labels(directory / "text", listing, listing_name);
  const Table speakers = read_labels(directory / "utt2spk", listing, listing_name);
  std::vector<Utterance> utterances(listing.rows().size());
  run_jobs(utterances.size(), [&](std::size_t i) {
    const TableRow& row = listing.rows()[i];
    utterances[i] = {.id = row.id, .speaker = row.id, .origin = row.origin};
    if (const TableRow* text = texts.find(row.id)) {
      utterances[i].text = normalize_text(text->value);
    }
    if (const TableRow* speaker = speakers.find(row.id)) {
      const std::vector<std::string> words = split_words(speaker->value);
      if (words.size() != 1) {
        throw InputError(speaker->origin, ": expected an utterance and one speaker");
      }
      utterances[i].speaker = words.front();
    }
  });
  return utterances;
}

}  // namespace

bool is_kaldi_directory(const fs::path& folder) {
  return is_file(folder / "wav.scp") || is_file(folder / "feats.scp");
}

std::vector<Utterance> read_kaldi_directory(const fs::path& directory,
                                            const PrepareOptions& options,
                                            std::vector<AudioCommand>& commands) {
  const bool takes_features = options.features || !is_file(directory / "wav.scp");
  const bool has_segments = is_file(directory / "segments");
  const char* audio_listing_name = has_segments ? "segments" : "wav.scp";
  const char* listing_name = takes_features ? "feats.scp" : audio_listing_name;
  const Table listing(directory / listing_name);
  if (listing.rows().empty()) {
    throw InputError((directory / listing_name).string(), " is empty");
  }
  std::vector<Utterance> utterances = label_utterances(directory, listing, listing_name);
  if (!utterances.front().text) {
    options.note(directory.string() + " has no file \"text\", so it can only be decoded");
  }

  if (takes_features) {
    add_features(directory, listing, utterances);
    return utterances;
  }
  const Table recordings = has_segments ? Table(directory / "wav.scp") : Table();
  AudioSources sources(directory, options, commands);
  for (std::size_t i = 0; i < utterances.size(); ++i) {
    const TableRow& row = listing.rows()[i];
    const auto parse = [&] { return &parse_segment(row.value, recordings, utterances[i]); };
    utterances[i].audio = sources.audio_of(has_segments ? *with_origin(row.origin, parse) : row);
  }
  return utterances;
}

}  // namespace ocd
