#include "host/scoring/trn.hpp"

#include <algorithm>
#include <charconv>
#include <iomanip>
#include <utility>
#include <vector>

#include "host/common/error.hpp"
#include "host/data/text.hpp"

namespace ocd {
namespace {

constexpr int kOctalDigits = 3;

/// Puts a backslash before each of `quoted`, and writes each of `hidden` in octal: sclite takes a
/// brace or a parenthesis for markup even after a backslash.
std::string escape(std::string_view text, std::string_view quoted, std::string_view hidden) {
  std::string escaped;
  for (const char byte : text) {
    if (hidden.find(byte) != std::string_view::npos) {
      escaped += message('\\', std::oct, std::setfill('0'), std::setw(kOctalDigits), int{byte});
    } else {
      escaped.append(quoted.find(byte) != std::string_view::npos ? "\\" : "").push_back(byte);
    }
  }
  return escaped;
}

std::string unescape(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\\' || i + 1 == text.size()) {
      plain += text[i];
      continue;
    }
    const std::string_view digits = text.substr(i + 1, kOctalDigits);
    int code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 8).ptr;
    const bool is_octal = end - digits.data() == kOctalDigits && code >= '!' && code <= '~';
    plain += is_octal ? static_cast<char>(code) : digits.front();
    i += is_octal ? kOctalDigits : 1;
  }
  return plain;
}

/// What comes before the first of `marks` that is not escaped.
std::string_view up_to(std::string_view text, std::string_view marks) {
  std::size_t end = 0;
  while (end < text.size() && marks.find(text[end]) == std::string_view::npos) {
    end += text[end] == '\\' && !text.substr(end).starts_with("\\ ") ? 2 : 1;
  }
  return text.substr(0, end);
}

/// A word without its tags and its final star. Tags alone still count as a word, as in sclite.
std::string word_of(std::string_view token) {
  std::string_view word = up_to(token, ";");
  if (word.empty()) {
    return ";";
  }
  if (word.size() > 1 && word.ends_with('*') && !word.ends_with("\\*")) {
    word.remove_suffix(1);
  }
  return word == "@" ? "" : unescape(word);
}

/// An alternation whose closing brace is still to come.
struct OpenAlternation {
  std::vector<int> before;  ///< The words that each alternative follows.
  std::vector<int> ends;    ///< The last words of the alternatives so far.

  void end_alternative(WordGraph& graph) {
    if (graph.ends == before) {
      throw InputError("an alternative is empty; write @ for no word, as in \"{ a / @ }\"");
    }
    ends.insert(ends.end(), graph.ends.begin(), graph.ends.end());
    graph.ends = before;
  }
};

}  // namespace

bool is_trn_comment(std::string_view line) {
  return line.starts_with(";;") || line.starts_with("**");
}

std::optional<TrnLine> split_trn_line(std::string_view line) {
  const std::string text = normalize_text(line);
  const std::size_t open = text.rfind('(');
  if (open == std::string::npos || !text.ends_with(')')) {
    return std::nullopt;
  }
  const std::string id = normalize_text(text.substr(open + 1, text.size() - open - 2));
  return id.empty() ? std::nullopt : std::optional(TrnLine{unescape(id), text.substr(0, open)});
}

WordGraph parse_trn_markup(std::string_view markup) {
  WordGraph graph;
  std::vector<OpenAlternation> open;
  while (!markup.empty()) {
    const std::string_view token = up_to(markup, open.empty() ? " {" : " {/}");
    if (!token.empty()) {
      if (markup.substr(token.size()).starts_with('{')) {
        throw InputError("\"", token, R"({" has a brace inside a word; write \173 for it)");
      }
      graph.append(word_of(token));
    } else if (markup.front() == '{') {
      open.push_back({.before = graph.ends});
    } else if (markup.front() == '/') {
      open.back().end_alternative(graph);
    } else if (markup.front() == '}') {
      open.back().end_alternative(graph);
      graph.ends = std::move(open.back().ends);
      open.pop_back();
    }
    markup.remove_prefix(std::max<std::size_t>(token.size(), 1));
  }
  if (!open.empty()) {
    throw InputError("an alternation lacks its closing brace, as in \"{ a / b }\"");
  }
  return graph;
}

std::string trn_line(std::string_view id, std::string_view text) {
  std::string line;
  for (const std::string& word : split_words(text)) {
    // The reader would drop a byte order mark that opens a line.
    const bool is_markup = word == "@" || word.starts_with("\uFEFF");
    line.append(is_markup ? "\\" : "").append(escape(word, ";*", "{\\")).push_back(' ');
  }
  return line + '(' + escape(id, "", "()\\") + ')';
}

}  // namespace ocd
