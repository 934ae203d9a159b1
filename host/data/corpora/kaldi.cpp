#include "host/data/corpora/kaldi.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "host/common/counted.hpp"
#include "host/common/error.hpp"
#include "host/common/files.hpp"
#include "host/data/corpora/kaldi_directory.hpp"
#include "host/data/corpora/source_folder.hpp"
#include "host/data/corpora/splits.hpp"
#include "host/data/text.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;

/// How a word in a directory's name starts, and the role that it gives. The first to match counts,
/// so that train_dev and test_dev93 validate.
constexpr std::array<std::pair<const char*, const char*>, 5> kRoleWords{
    {{"dev", "valid"}, {"val", "valid"}, {"train", "train"}, {"test", "test"}, {"eval", "test"}}};

std::string role_of(const std::string& name) {
  std::string words = '_' + name;
  std::ranges::replace(words, '-', '_');
  for (const auto& [word, role] : kRoleWords) {
    if (words.find(message('_', word)) != std::string::npos) {
      return role;
    }
  }
  return "";
}

/// Recipes keep subsets beside a whole set, so the largest directory takes each role.
void assign_roles(std::vector<Split>& splits, const PrepareOptions& options) {
  for (const char* role : {"train", "valid", "test"}) {
    const auto size_in_role = [&](const Split& split) {
      return role_of(split.name) == role ? split.utterances.size() : 0;
    };
    if (const auto largest = std::ranges::max_element(splits, {}, size_in_role);
        size_in_role(*largest) > 0) {
      assign_role(splits, largest->name, role, options);
    }
  }
}

std::vector<fs::path> directories_in(const fs::path& folder) {
  std::vector<fs::path> directories = list_subfolders(folder);
  std::erase_if(directories, [](const fs::path& path) { return !is_kaldi_directory(path); });
  return directories;
}

/// Returns how many words it removed.
std::size_t remove_marks(std::string& text) {
  std::vector<std::string> words = split_words(text);
  const std::size_t marks = std::erase_if(
      words, [](const std::string& word) { return word.starts_with('<') && word.ends_with('>'); });
  text = join_words(words);
  return marks;
}

}  // namespace

std::vector<Split> prepare_kaldi(const PrepareOptions& options) {
  const fs::path corpus = find_corpus_folder(
      options.source,
      [](const fs::path& folder) {
        return is_kaldi_directory(folder) || !directories_in(folder).empty();
      },
      "Kaldi data directories, with a wav.scp or a feats.scp");

  std::vector<Split> splits;
  std::vector<AudioCommand> commands;
  if (is_kaldi_directory(corpus)) {
    splits.push_back({"all", read_kaldi_directory(corpus, options, commands)});
    splits.push_back({"train", splits.front().utterances});
  } else {
    for (const fs::path& directory : directories_in(corpus)) {
      splits.push_back({directory.filename(), read_kaldi_directory(directory, options, commands)});
    }
    assign_roles(splits, options);
  }
  return write_corpus(std::move(splits), options, commands);
}

std::vector<Split> prepare_wsj(const PrepareOptions& options) {
  const fs::path corpus = find_corpus_folder(
      options.source,
      [](const fs::path& folder) { return is_kaldi_directory(folder / "train_si284"); },
      "train_si284, the data directory that Kaldi's egs/wsj/s5 makes from the LDC's discs");

  std::vector<Split> splits;
  std::vector<AudioCommand> commands;
  std::int64_t marks = 0;
  for (const auto& [name, directory] :
       {std::pair{"train", "train_si284"}, {"valid", "test_dev93"}, {"test", "test_eval92"}}) {
    if (!is_kaldi_directory(corpus / directory)) {
      throw InputError((corpus / directory).string(), " has no wav.scp or feats.scp");
    }
    splits.push_back({name, read_kaldi_directory(corpus / directory, options, commands)});
    require_transcripts(splits.back().utterances);
    for (Utterance& utterance : splits.back().utterances) {
      marks += remove_marks(*utterance.text);
    }
  }
  options.note(message("removed ", counted(marks, "mark"), " such as <NOISE> from the text"));
  return write_corpus(std::move(splits), options, commands);
}

}  // namespace ocd
