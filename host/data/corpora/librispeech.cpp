#include "host/data/corpora/librispeech.hpp"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>

#include "host/common/error.hpp"
#include "host/common/files.hpp"
#include "host/common/jobs.hpp"
#include "host/data/corpora/source_folder.hpp"
#include "host/data/corpora/splits.hpp"
#include "host/data/corpora/table.hpp"
#include "host/data/corpora/write_corpus.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;

/// Speakers and chapters are folders that are named by number.
std::vector<fs::path> numbered_folders(const fs::path& folder) {
  std::vector<fs::path> folders = list_subfolders(folder);
  std::erase_if(folders, [](const fs::path& path) {
    return path.filename().native().find_first_not_of("0123456789") != std::string::npos;
  });
  return folders;
}

std::vector<fs::path> chapters_of(const fs::path& part) {
  std::vector<fs::path> chapters;
  for (const fs::path& speaker : numbered_folders(part)) {
    std::ranges::move(numbered_folders(speaker), std::back_inserter(chapters));
  }
  return chapters;
}

std::string speaker_of(const fs::path& chapter) {
  return chapter.parent_path().filename();
}

fs::path transcripts_of(const fs::path& chapter) {
  return chapter / message(speaker_of(chapter), '-', chapter.filename().string(), ".trans.txt");
}

bool is_part(const fs::path& folder) {
  return std::ranges::any_of(chapters_of(folder), [](const fs::path& chapter) {
    return is_file(transcripts_of(chapter));
  });
}

std::vector<fs::path> parts_in(const fs::path& folder) {
  std::vector<fs::path> parts = list_subfolders(folder);
  std::erase_if(parts, [](const fs::path& part) {
    const std::string name = part.filename();
    return !(name.starts_with("train-") || name.starts_with("dev-") || name.starts_with("test-")) ||
           numbered_folders(part).empty();
  });
  return parts;
}

std::vector<Utterance> read_chapter(const fs::path& chapter) {
  const Table transcripts(transcripts_of(chapter));
  for (const fs::path& file : list_folder(chapter)) {
    if (file.extension() == ".flac" && transcripts.find(file.stem()) == nullptr) {
      throw InputError(file.string(), " has no line in ", transcripts_of(chapter).string());
    }
  }
  std::vector<Utterance> utterances;
  for (const TableRow& row : transcripts.rows()) {
    utterances.push_back({.id = row.id,
                          .audio = find_audio_file(chapter / row.id),
                          .text = normalize_text(row.value),
                          .speaker = speaker_of(chapter),
                          .origin = row.origin});
  }
  return utterances;
}

void read_part(const fs::path& part, Split& split) {
  const std::vector<fs::path> chapters = chapters_of(part);
  std::vector<std::vector<Utterance>> contents(chapters.size());
  run_jobs(chapters.size(), [&](std::size_t i) { contents[i] = read_chapter(chapters[i]); });
  for (std::vector<Utterance>& utterances : contents) {
    std::ranges::move(utterances, std::back_inserter(split.utterances));
  }
}

}  // namespace

std::vector<Split> prepare_librispeech(const PrepareOptions& options) {
  const fs::path corpus = find_corpus_folder(
      options.source,
      [](const fs::path& folder) { return !parts_in(folder).empty() || is_part(folder); },
      "parts of LibriSpeech, such as train-clean-100");

  std::vector<Split> splits{{"train"}};
  for (const fs::path& part : is_part(corpus) ? std::vector{corpus} : parts_in(corpus)) {
    const std::string name = part.filename();
    const bool trains = !name.starts_with("dev-") && !name.starts_with("test-");
    read_part(part, trains ? splits.front() : splits.emplace_back(Split{name}));
  }
  for (const auto& [prefix, role] :
       {std::pair{"dev-other", "valid"}, {"dev-clean", "valid"}, {"test-clean", "test"}}) {
    for (std::size_t i = 0; i < splits.size(); ++i) {
      if (const std::string name = splits[i].name; name.starts_with(prefix)) {
        assign_role(splits, name, role, options);
      }
    }
  }
  return write_corpus(std::move(splits), options);
}

}  // namespace ocd
