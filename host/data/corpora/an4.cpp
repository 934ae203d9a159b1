#include "host/data/corpora/an4.hpp"

#include <string>

#include "host/common/error.hpp"
#include "host/common/files.hpp"
#include "host/data/corpora/source_folder.hpp"
#include "host/data/corpora/table.hpp"
#include "host/data/corpora/write_corpus.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;

/// From lines such as "an4_clstk/fash/an251-fash-b".
Table read_file_ids(const fs::path& path) {
  Table table;
  for (const Line& line : read_lines(path)) {
    const fs::path file = trimmed(line.text);
    table.add({file.filename(), file, line.origin});
  }
  return table;
}

/// From lines such as "<s> YES </s> (an251-fash-b)".
Table read_transcription(const fs::path& path) {
  Table table;
  for (const Line& line : read_lines(path)) {
    const std::string text = normalize_text(line.text);
    const std::size_t open = text.rfind('(');
    if (open == std::string::npos || !text.ends_with(')')) {
      throw InputError(line.origin, ": expected the words and then \"(utterance-id)\"");
    }
    std::vector<std::string> words = split_words(text.substr(0, open));
    std::erase_if(words, [](const std::string& word) { return word == "<s>" || word == "</s>"; });
    table.add({text.substr(open + 1, text.size() - open - 2), join_words(words), line.origin});
  }
  return table;
}

Split read_split(const fs::path& corpus, const std::string& name) {
  const std::string stem = corpus / "etc" / ("an4_" + name);
  const Table files = read_file_ids(stem + ".fileids");
  const Table transcripts = read_transcription(stem + ".transcription");
  files.require_ids_in(transcripts, stem + ".transcription");
  transcripts.require_ids_in(files, stem + ".fileids");

  Split split{name};
  for (const TableRow& file : files.rows()) {
    split.utterances.push_back({.id = file.id,
                                .audio = find_audio_file(corpus / "wav" / file.value),
                                .text = transcripts.find(file.id)->value,
                                .speaker = fs::path(file.value).parent_path().filename(),
                                .origin = file.origin});
  }
  return split;
}

}  // namespace

std::vector<Split> prepare_an4(const PrepareOptions& options) {
  constexpr const char* kLandmark = "etc/an4_train.fileids";
  const fs::path corpus = find_corpus_folder(
      options.source, [&](const fs::path& folder) { return is_file(folder / kLandmark); },
      kLandmark);
  return write_corpus({read_split(corpus, "train"), read_split(corpus, "test")}, options);
}

}  // namespace ocd
