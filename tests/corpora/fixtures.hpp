// Prepares a corpus that a test has laid out, and reads back what was written.
#pragma once

#include <string>
#include <vector>

#include "host/data/corpora/corpus.hpp"
#include "tests/data/fixtures.hpp"

namespace ocd {

class CorpusTest : public FolderTest {
 protected:
  void write_clip(const std::filesystem::path& name, int format = kPcm16Wav) const {
    write_sound(name, tone(440, 16000, 8000), 16000, format);
  }

  /// Returns the names of the splits.
  std::vector<std::string> prepare(std::string_view corpus, const std::filesystem::path& source,
                                   PrepareOptions options = {}) {
    options.source = path(source);
    options.out = path("out");
    notes_.clear();
    options.note = [&](const std::string& text) { notes_ += text + '\n'; };
    std::vector<std::string> names;
    for (const Split& split : find_corpus(corpus).prepare(options)) {
      names.push_back(split.name);
    }
    return names;
  }

  std::vector<Utterance> rows(const std::string& split) const {
    return read_manifest(path("out") / (split + ".jsonl"));
  }

  std::vector<std::string> column(const std::string& split,
                                  std::string Utterance::* field = &Utterance::id) const {
    std::vector<std::string> values;
    for (const Utterance& utterance : rows(split)) {
      values.push_back(utterance.*field);
    }
    return values;
  }

  const std::string& notes() const { return notes_; }

 private:
  std::string notes_;
};

}  // namespace ocd
