// Turns corpora, as their makers ship them, into manifests.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/data/manifest.hpp"

namespace ocd {

/// For corpora of single digits, which are joined into strings.
struct DigitStringOptions {
  int train = 12000;
  int valid = 1000;
  int test = 1000;
  int sample_rate = 8000;
  int test_long = 0;  ///< Twice as long as any of the others.
};

struct PrepareOptions {
  std::filesystem::path source;
  std::filesystem::path out;
  std::uint32_t seed = 1;
  DigitStringOptions strings;
  bool skip_bad_audio = false;  ///< Leaves out and lists what would otherwise be an error.
  bool plain_text = false;      ///< Common Voice: lower case, without punctuation.
  bool run_commands = false;    ///< Kaldi: the commands of a wav.scp may be run.
  bool features = false;        ///< Kaldi: takes feats.scp even where there is a wav.scp.
  /// Hears of each choice that was made for the user.
  std::function<void(const std::string& text)> note = [](const std::string&) {};
};

struct Split {
  std::string name;
  std::vector<Utterance> utterances;

  std::string manifest_name() const { return name + ".jsonl"; }
};

struct Corpus {
  std::string_view name;
  std::string_view description;
  /// Writes a manifest for each split into the output folder, and returns what they hold.
  std::vector<Split> (*prepare)(const PrepareOptions& options);
};

std::span<const Corpus> corpora();

/// Throws InputError if there is none of that name.
const Corpus& find_corpus(std::string_view name);

/// A line for people: the numbers of utterances and speakers, and their length.
std::string summary(const Split& split);

}  // namespace ocd
