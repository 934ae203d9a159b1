#include "host/data/corpora/commonvoice.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <utility>

#include "host/common/counted.hpp"
#include "host/common/files.hpp"
#include "host/common/jobs.hpp"
#include "host/common/origin.hpp"
#include "host/data/corpora/source_folder.hpp"
#include "host/data/corpora/splits.hpp"
#include "host/data/corpora/table.hpp"
#include "host/data/corpora/write_corpus.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;

/// Lower case, with a space for each mark of punctuation but an apostrophe inside a word.
std::string plain_text(std::string_view sentence) {
  const std::u32string points = U' ' + code_points(sentence) + U' ';
  const auto is_in_word = [&](std::size_t i) {
    // The categories of punctuation run from PC to PO.
    const utf8proc_category_t category =
        utf8proc_category(static_cast<utf8proc_int32_t>(points[i]));
    return (category < UTF8PROC_CATEGORY_PC || category > UTF8PROC_CATEGORY_PO) &&
           points[i] != U' ';
  };
  std::string text;
  for (std::size_t i = 1; i + 1 < points.size(); ++i) {
    if (is_in_word(i)) {
      std::array<utf8proc_uint8_t, 4> bytes{};
      const utf8proc_int32_t lower = utf8proc_tolower(static_cast<utf8proc_int32_t>(points[i]));
      text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(lower, bytes.data()));
    } else {
      const bool is_apostrophe = points[i] == U'\'' || points[i] == U'\u2019';
      text += is_apostrophe && is_in_word(i - 1) && is_in_word(i + 1) ? '\'' : ' ';
    }
  }
  return normalize_text(text);
}

/// The fields up to the last that is not empty. Nothing is quoted: a quote belongs to its sentence.
std::vector<std::string_view> split_fields(std::string_view line) {
  line = line.substr(0, line.find_last_not_of(" \t") + 1);
  std::vector<std::string_view> fields;
  for (std::size_t start = 0; start < line.size();) {
    const std::size_t end = std::min(line.find('\t', start), line.size());
    fields.push_back(trimmed(line.substr(start, end - start)));
    start = end + 1;
  }
  return fields;
}

/// Releases differ in their columns and in the order of them.
class Columns {
 public:
  explicit Columns(const Line& header) : names_(split_fields(header.text)) {
    for (const char* name : {"client_id", "path", "sentence"}) {
      if (std::ranges::count(names_, name) != 1) {
        throw InputError(header.origin,
                         ": expected a header, separated by tabs, with one column \"", name, '"');
      }
    }
  }

  std::string_view field(const std::vector<std::string_view>& fields, std::string_view name) const {
    if (fields.size() > names_.size()) {
      throw InputError("the row has ", counted(std::ssize(fields), "field"),
                       ", but the header has ", names_.size());
    }
    const std::size_t column = std::ranges::find(names_, name) - names_.begin();
    if (column >= fields.size() || fields[column].empty()) {
      throw InputError("the row has no \"", name, '"');
    }
    return fields[column];
  }

 private:
  std::vector<std::string_view> names_;
};

/// A tab inside a sentence would cut it short, and where the last column is empty, only the count
/// of tabs shows it. Extra tabs that every row has are padding.
void refuse_stray_tabs(const std::vector<Line>& lines) {
  const auto tabs = [](const Line& line) { return std::ranges::count(line.text, '\t'); };
  const std::span rows(lines.begin() + 1, lines.end());
  if (rows.empty()) {
    return;
  }
  const auto allowed =
      std::max(tabs(lines.front()), tabs(*std::ranges::min_element(rows, {}, tabs)));
  for (const Line& row : rows) {
    if (tabs(row) > allowed) {
      throw InputError(row.origin, ": the row has ", counted(tabs(row), "tab"), " where ", allowed,
                       " were expected; is there one inside the sentence?");
    }
  }
}

Utterance parse_row(const Line& line, const Columns& columns, const fs::path& clips, bool plain) {
  const std::vector<std::string_view> fields = split_fields(line.text);
  fs::path clip = columns.field(fields, "path");
  // The first releases leave the extension out.
  if (!clip.has_extension()) {
    clip += ".mp3";
  }
  const std::string sentence = normalize_text(columns.field(fields, "sentence"));
  return {.id = normalize_text(clip.stem().string()),
          .audio = clips / clip,
          .text = plain ? plain_text(sentence) : sentence,
          .speaker = normalize_text(columns.field(fields, "client_id")),
          .origin = line.origin};
}

std::vector<Utterance> read_tsv(const fs::path& path, const PrepareOptions& options) {
  const std::vector<Line> lines = is_file(path) ? read_lines(path) : std::vector<Line>();
  if (lines.empty()) {
    return {};
  }
  const Columns columns(lines.front());
  refuse_stray_tabs(lines);
  const fs::path clips = path.parent_path() / "clips";
  std::vector<Utterance> utterances(lines.size() - 1);
  run_jobs(utterances.size(), [&](std::size_t i) {
    const Line& line = lines[i + 1];
    utterances[i] = with_origin(
        line.origin, [&] { return parse_row(line, columns, clips, options.plain_text); });
  });
  return utterances;
}

}  // namespace

std::vector<Split> prepare_commonvoice(const PrepareOptions& options) {
  const fs::path corpus = find_corpus_folder(
      options.source,
      [](const fs::path& folder) {
        return is_file(folder / "train.tsv") || is_file(folder / "validated.tsv");
      },
      "train.tsv or validated.tsv");

  std::vector<Split> splits;
  splits.push_back({"train", read_tsv(corpus / "train.tsv", options)});
  if (splits.front().utterances.empty()) {
    options.note("there are no rows in train.tsv, so validated.tsv is split");
    splits.front().utterances = read_tsv(corpus / "validated.tsv", options);
    hold_out(splits, "valid", options);
    hold_out(splits, "test", options);
  } else {
    splits.push_back({"valid", read_tsv(corpus / "dev.tsv", options)});
    splits.push_back({"test", read_tsv(corpus / "test.tsv", options)});
  }
  return write_corpus(std::move(splits), options);
}

}  // namespace ocd
