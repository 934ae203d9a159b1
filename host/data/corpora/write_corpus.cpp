#include "host/data/corpora/write_corpus.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "host/common/counted.hpp"
#include "host/common/files.hpp"
#include "host/common/jobs.hpp"
#include "host/common/origin.hpp"
#include "host/data/audio.hpp"
#include "host/data/corpora/output_folder.hpp"
#include "host/data/corpora/splits.hpp"
#include "host/data/text.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSkippedName = "skipped.txt";

struct Recording {
  double seconds = 0;
  std::string fault;  ///< Why it cannot be read, if so.
};
using Recordings = std::unordered_map<std::string, Recording>;

Recordings measure_recordings(const std::vector<Split>& splits, const fs::path& out) {
  Recordings recordings;
  std::vector<Recordings::value_type*> in_order;
  for (const Split& split : splits) {
    for (const Utterance& utterance : split.utterances) {
      if (utterance.features.empty() && !recordings.contains(utterance.audio)) {
        in_order.push_back(&*recordings.try_emplace(utterance.audio).first);
      }
    }
  }
  run_jobs(in_order.size(), [&](std::size_t i) {
    auto& [path, recording] = *in_order[i];
    try {
      recording.seconds = read_audio_duration(out / path);
    } catch (const InputError& error) {
      recording.fault = error.what();
    }
  });
  return recordings;
}

/// Messages about utterances, each kept once though an utterance may be in several splits.
class Findings {
 public:
  void add(const Utterance& utterance, const std::string& text) {
    if (origins_.insert(utterance.origin).second) {
      lines_.push_back(utterance.origin + ": " + text);
    }
  }

  const std::vector<std::string>& lines() const { return lines_; }
  std::string count() const { return counted(std::ssize(lines_), "utterance"); }

 private:
  std::unordered_set<std::string> origins_;
  std::vector<std::string> lines_;
};

/// Sets the duration to what the recording holds. Returns false if the utterance is unusable.
bool fit_to_recording(Utterance& utterance, const Recording& recording, Findings& faults,
                      Findings& cuts) {
  if (!recording.fault.empty()) {
    faults.add(utterance, recording.fault);
    return false;
  }
  const double available = recording.seconds - utterance.offset;
  const double wanted = utterance.duration.value_or(available);
  if (available <= 0 || wanted > available + kMaxOvershootSeconds) {
    const bool is_mostly_there = available > 0 && available >= wanted / 2;
    const std::string times = utterance.duration
                                  ? message(", but the utterance runs from ", utterance.offset,
                                            " to ", utterance.offset + wanted, " s")
                                  : "";
    (is_mostly_there ? cuts : faults)
        .add(utterance,
             message(utterance.audio.string(), " lasts ", recording.seconds, " s", times));
    if (!is_mostly_there) {
      return false;
    }
  }
  // Nanoseconds keep every sample, and spare the manifest times like 2.3000000000000003.
  utterance.duration = std::round(std::min(wanted, available) * 1e9) / 1e9;
  return true;
}

/// Gives each utterance its duration, and returns the lines of the list of those left out.
std::string check_audio(std::vector<Split>& splits, const PrepareOptions& options) {
  const Recordings recordings = measure_recordings(splits, options.out);
  Findings faults;
  Findings cuts;
  for (Split& split : splits) {
    for (Utterance& utterance : std::exchange(split.utterances, {})) {
      if (!utterance.features.empty() ||
          fit_to_recording(utterance, recordings.at(utterance.audio), faults, cuts)) {
        split.utterances.push_back(std::move(utterance));
      }
    }
  }
  if (!cuts.lines().empty()) {
    options.note(message("cut ", cuts.count(), " at the end of the audio; the first is ",
                         cuts.lines().front()));
  }
  if (faults.lines().empty()) {
    return "";
  }

  const std::string report =
      message(faults.lines().front(), "\nThe audio of ", faults.count(), " is missing or bad");
  for (const Split& split : splits) {
    if (split.utterances.empty()) {
      throw InputError(report, ", which leaves nothing for ", split.manifest_name());
    }
  }
  if (!options.skip_bad_audio) {
    throw InputError(report, "; --skip-bad-audio leaves out and lists such utterances");
  }
  options.note(message("left out ", faults.count(), " with missing or bad audio; see ",
                       (options.out / kSkippedName).string()));
  return join_words(faults.lines(), "\n") + '\n';
}

void claim_files(const std::vector<Split>& splits, const std::vector<AudioCommand>& commands,
                 const PrepareOptions& options) {
  std::vector<fs::path> files(commands.size());
  std::ranges::transform(commands, files.begin(), &AudioCommand::output);
  std::vector<fs::path> inputs;
  for (const Split& split : splits) {
    files.emplace_back(split.manifest_name());
    for (const Utterance& utterance : split.utterances) {
      if (utterance.audio.is_absolute()) {
        inputs.push_back(utterance.audio);
      }
    }
  }
  if (options.skip_bad_audio) {
    files.emplace_back(kSkippedName);
  }
  claim_output_files(options.out, files, inputs);
}

void run_commands(const std::vector<AudioCommand>& commands, const PrepareOptions& options) {
  options.note("running " + counted(std::ssize(commands), "command"));
  run_jobs(commands.size(), [&](std::size_t i) {
    with_origin(commands[i].origin,
                [&] { run_shell_command(commands[i].command, options.out / commands[i].output); });
  });
}

}  // namespace

std::vector<Split> write_corpus(std::vector<Split> splits, const PrepareOptions& options,
                                const std::vector<AudioCommand>& commands) {
  complete_splits(splits, options);

  // Claiming removes the last run's files, so it waits as long as it can.
  if (!commands.empty()) {
    claim_files(splits, commands, options);
    run_commands(commands, options);
  }
  const std::string skipped = check_audio(splits, options);
  if (commands.empty()) {
    claim_files(splits, commands, options);
  }

  for (const Split& split : splits) {
    write_manifest(options.out / split.manifest_name(), split.utterances);
  }
  if (options.skip_bad_audio) {
    write_file_atomically(options.out / kSkippedName, skipped);
  }
  return splits;
}

}  // namespace ocd
