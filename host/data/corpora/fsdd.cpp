#include "host/data/corpora/fsdd.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <iomanip>
#include <limits>
#include <map>
#include <random>
#include <regex>
#include <utility>

#include "host/common/error.hpp"
#include "host/common/files.hpp"
#include "host/common/jobs.hpp"
#include "host/common/origin.hpp"
#include "host/data/audio.hpp"
#include "host/data/corpora/output_folder.hpp"
#include "host/data/text.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxDigits = 7;
constexpr int kMaxSilenceMs = 100;
constexpr std::array kDigitNames{"zero", "one", "two",   "three", "four",
                                 "five", "six", "seven", "eight", "nine"};

struct SplitRule {
  const char* name;
  int first_take;
  int last_take;
  const char* takes;  ///< The same range, in words.
  int DigitStringOptions::* count;
  bool is_long =
      false;  ///< Its strings have twice kMaxDigits, and it is left out if there are none.
};

constexpr std::array kSplitRules{
    SplitRule{"train", 8, std::numeric_limits<int>::max(), "8 and up", &DigitStringOptions::train},
    SplitRule{"valid", 5, 7, "5 to 7", &DigitStringOptions::valid},
    SplitRule{"test", 0, 4, "0 to 4", &DigitStringOptions::test},
    SplitRule{"test-long", 0, 4, "0 to 4", &DigitStringOptions::test_long, true},
};

struct Clip {
  std::string speaker;
  int digit = 0;
  int take = 0;
  fs::path path;
  std::vector<float> samples;
};

/// The clips of `source`, in an order that does not depend on the file system.
std::vector<Clip> find_clips(const fs::path& source) {
  const fs::path folder = is_folder(source / "recordings") ? source / "recordings" : source;
  const std::regex pattern(R"((\d)_(.+)_(\d{1,9}))");
  std::vector<Clip> clips;
  for (const fs::path& path : list_folder(folder)) {
    const std::string stem = path.stem().string();
    if (lowercase_extension(path) != ".wav") {
      continue;
    }
    std::smatch parts;
    if (!std::regex_match(stem, parts, pattern)) {
      throw InputError(path.string(), " is not named {digit}_{speaker}_{take}.wav");
    }
    const std::string speaker =
        with_origin(path.string(), [&] { return normalize_text(parts.str(2)); });
    clips.push_back({speaker, std::stoi(parts[1]), std::stoi(parts[3]), path});
  }
  if (clips.empty()) {
    throw InputError(folder.string(), " holds no clips named {digit}_{speaker}_{take}.wav");
  }
  return clips;
}

void load_clip(Clip& clip, int sample_rate) {
  clip.samples = read_audio(clip.path, sample_rate);
  if (clip.samples.empty()) {
    throw InputError(clip.path.string(), " holds no audio");
  }
}

/// The standard fixes what its engines return, but not its distributions or std::shuffle.
class Random {
 public:
  Random(std::uint32_t seed, std::uint32_t stream) : engine_(std::uint64_t{stream} << 32 | seed) {}

  std::size_t below(std::size_t limit) { return engine_() % limit; }

 private:
  std::mt19937_64 engine_;
};

/// One speaker's clips. All are dealt, in random order, before any is dealt again.
class Deck {
 public:
  void add(const Clip& clip) { clips_.push_back(&clip); }

  double uses_per_clip() const {
    return static_cast<double>(dealt_) / static_cast<double>(clips_.size());
  }

  const Clip* deal(Random& random) {
    const std::size_t next = dealt_++ % clips_.size();
    std::swap(clips_[next], clips_[next + random.below(clips_.size() - next)]);
    return clips_[next];
  }

 private:
  std::vector<const Clip*> clips_;
  std::size_t dealt_ = 0;
};

struct SpokenDigit {
  const Clip* clip;
  std::size_t silence;  ///< Samples after the clip.
};
using DigitString = std::vector<SpokenDigit>;

std::vector<DigitString> draw_strings(const std::vector<Clip>& clips, const SplitRule& rule,
                                      const PrepareOptions& options) {
  std::map<std::string, Deck> decks;
  for (const Clip& clip : clips) {
    if (clip.take >= rule.first_take && clip.take <= rule.last_take) {
      decks[clip.speaker].add(clip);
    }
  }
  std::vector<DigitString> strings(options.strings.*rule.count);
  if (decks.empty() && !strings.empty()) {
    throw InputError(options.source.string(), " has no clips for the ", rule.name,
                     " split, which uses takes ", rule.takes);
  }

  Random random(options.seed, rule.first_take);
  const std::size_t max_silence = options.strings.sample_rate * kMaxSilenceMs / 1000;
  const auto use = [](const auto& entry) { return entry.second.uses_per_clip(); };
  for (DigitString& digits : strings) {
    Deck& least_used = std::ranges::min_element(decks, {}, use)->second;
    digits.resize(rule.is_long ? 2 * kMaxDigits : 1 + random.below(kMaxDigits));
    for (SpokenDigit& digit : digits) {
      digit.clip = least_used.deal(random);
      digit.silence = random.below(max_silence + 1);
    }
  }
  return strings;
}

Utterance describe(const DigitString& digits, const std::string& split, std::size_t index,
                   int sample_rate) {
  std::vector<std::string> words;
  std::size_t samples = 0;
  for (const auto& [clip, silence] : digits) {
    words.emplace_back(kDigitNames.at(clip->digit));
    samples += clip->samples.size() + silence;
  }
  const std::string id = message(split, '-', std::setfill('0'), std::setw(5), index);
  return {.id = id,
          .audio = fs::path("wav") / split / (id + ".wav"),
          .text = join_words(words),
          .duration = static_cast<double>(samples) / sample_rate,
          .speaker = digits.front().clip->speaker};
}

std::vector<float> join_audio(const DigitString& digits) {
  std::vector<float> samples;
  for (const auto& [clip, silence] : digits) {
    samples.insert(samples.end(), clip->samples.begin(), clip->samples.end());
    samples.resize(samples.size() + silence);
  }
  return samples;
}

}  // namespace

std::vector<Split> prepare_fsdd(const PrepareOptions& options) {
  const int sample_rate = options.strings.sample_rate;
  std::vector<Clip> clips = find_clips(options.source);
  run_jobs(clips.size(), [&](std::size_t i) { load_clip(clips[i], sample_rate); });

  std::vector<Split> splits;
  std::vector<DigitString> strings;
  std::vector<fs::path> files;  // The audio of each string, then the manifests.
  for (const SplitRule& rule : kSplitRules) {
    std::vector<Utterance> utterances;
    for (DigitString& digits : draw_strings(clips, rule, options)) {
      utterances.push_back(describe(digits, rule.name, utterances.size(), sample_rate));
      files.push_back(utterances.back().audio);
      strings.push_back(std::move(digits));
    }
    if (!rule.is_long || !utterances.empty()) {
      splits.push_back({rule.name, std::move(utterances)});
    }
  }
  for (const Split& split : splits) {
    files.emplace_back(split.manifest_name());
  }

  claim_output_files(options.out, files);
  run_jobs(strings.size(), [&](std::size_t i) {
    write_wav(options.out / files[i], join_audio(strings[i]), sample_rate);
  });
  for (const Split& split : splits) {
    write_manifest(options.out / split.manifest_name(), split.utterances);
  }
  return splits;
}

}  // namespace ocd
