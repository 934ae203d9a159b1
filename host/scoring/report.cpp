#include "host/scoring/report.hpp"

#include <utf8proc.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <iomanip>
#include <map>
#include <utility>
#include <vector>

#include "host/common/counted.hpp"
#include "host/data/text.hpp"
#include "host/scoring/error_rate.hpp"
#include "host/scoring/transcripts.hpp"
#include "ops/message.hpp"

namespace ocd {
namespace {

/// One file of hypotheses, utterance by utterance.
struct SystemScores {
  std::vector<TranscriptPair> pairs;
  std::vector<Alignment> alignments;
  std::vector<ErrorRates> rates;
  ErrorRates total;
};

struct SpeakerScores {
  std::int64_t utterances = 0;
  ErrorRates rates;
};

/// A part of the report, in both of its forms.
struct Section {
  std::string text;
  nlohmann::json json;
};

SystemScores score_system(const ReportOptions& options, const std::filesystem::path& hypotheses) {
  SystemScores scores{.pairs = read_transcript_pairs(options.references, hypotheses)};
  for (const TranscriptPair& pair : scores.pairs) {
    scores.alignments.push_back(align(pair.reference, pair.hypothesis, options.alignment));
    scores.rates.push_back(rates_of(scores.alignments.back()));
    scores.total += scores.rates.back();
  }
  return scores;
}

/// In the columns of a terminal, where a Chinese character takes two and a combining mark none.
int width_of(std::string_view text) {
  int width = 0;
  for (const char32_t point : code_points(text)) {
    width += utf8proc_charwidth(static_cast<utf8proc_int32_t>(point));
  }
  return width;
}

std::string padded(const std::string& text, int width, char fill = ' ') {
  return text + std::string(width - width_of(text), fill);
}

std::string alignment_lines(const Alignment& alignment) {
  std::array<std::string, 3> lines = {"REF:", "HYP:", "    "};
  for (const auto& [edit, reference, hypothesis] : alignment) {
    const int width = std::max({1, width_of(reference), width_of(hypothesis)});
    lines[0] += ' ' + padded(reference, width, reference.empty() ? '*' : ' ');
    lines[1] += ' ' + padded(hypothesis, width, hypothesis.empty() ? '*' : ' ');
    lines[2] += ' ' + padded({edit == Edit::correct ? ' ' : static_cast<char>(edit)}, width);
  }
  std::string text;
  for (const std::string& line : lines) {
    const std::size_t last = line.find_last_not_of(' ');
    text += last == std::string::npos ? "" : line.substr(0, last + 1) + '\n';
  }
  return text;
}

nlohmann::json word_or_null(const std::string& word) {
  return word.empty() ? nlohmann::json() : nlohmann::json(word);
}

Section alignments_section(const SystemScores& scores) {
  Section section;
  for (std::size_t i = 0; i < scores.pairs.size(); ++i) {
    section.text += summary_line(scores.pairs[i].id + ": WER", scores.rates[i].words, "word") +
                    alignment_lines(scores.alignments[i]) + '\n';
    nlohmann::json& entry = section.json.emplace_back(to_json(scores.rates[i]));
    entry["id"] = scores.pairs[i].id;
    nlohmann::json& words = entry["words"] = nlohmann::json::array();
    for (const auto& [edit, reference, hypothesis] : scores.alignments[i]) {
      words.push_back({{"edit", std::string{static_cast<char>(edit)}},
                       {"reference", word_or_null(reference)},
                       {"hypothesis", word_or_null(hypothesis)}});
    }
  }
  return section;
}

template <class... Cells>
std::string table_row(const std::string& name, int name_width, const Cells&... cells) {
  return message(padded(name, name_width), message(' ', std::setw(10), cells)..., '\n');
}

Section speakers_section(const SystemScores& scores, const ReportOptions& options) {
  const std::string heading = "Speaker";
  const std::vector<std::string> names = speakers_of(scores.pairs, options.utt2spk);
  std::map<std::string, SpeakerScores> speakers;
  int width = width_of(heading);
  for (std::size_t i = 0; i < names.size(); ++i) {
    speakers[names[i]].utterances += 1;
    speakers[names[i]].rates += scores.rates[i];
    width = std::max(width, width_of(names[i]));
  }

  Section section{
      table_row(heading, width, "Utterances", "Words", "Sub", "Del", "Ins", "WER", "CER")};
  for (const auto& [name, speaker] : speakers) {
    const EditCounts& words = speaker.rates.words;
    section.text += table_row(name, width, speaker.utterances, words.reference_length,
                              words.substitutions, words.deletions, words.insertions,
                              rate_text(words), rate_text(speaker.rates.characters));
    nlohmann::json& entry = section.json.emplace_back(to_json(speaker.rates));
    entry["speaker"] = name;
    entry["utterances"] = speaker.utterances;
  }
  section.text += '\n';
  return section;
}

Section difference_section(std::string_view name, const RateDifference& difference) {
  return {message(name, " difference ", std::showpos, std::fixed, std::setprecision(2),
                  100 * difference.observed, " points (95% interval ", 100 * difference.low, " to ",
                  100 * difference.high, "), p = ", std::noshowpos, std::defaultfloat,
                  std::setprecision(3), difference.p_value, '\n'),
          {{"difference", difference.observed},
           {"low", difference.low},
           {"high", difference.high},
           {"p_value", difference.p_value}}};
}

Section against_section(const SystemScores& scores, const ReportOptions& options) {
  const SystemScores other = score_system(options, options.against.value());
  const Comparison comparison = paired_bootstrap(scores.rates, other.rates, options.bootstrap);
  const Section words = difference_section("WER", comparison.words);
  const Section characters = difference_section("CER", comparison.characters);

  Section section{message("\nAgainst ", options.against->string(), ":\n", summary(other.total),
                          '\n', options.hypotheses.string(), " minus ", options.against->string(),
                          ", by ", counted(options.bootstrap.resamples, "resample"), " of ",
                          counted(std::ssize(scores.rates), "utterance"), " with seed ",
                          options.bootstrap.seed, ":\n", words.text, characters.text),
                  to_json(other.total)};
  section.json["bootstrap"] = {{"resamples", options.bootstrap.resamples},
                               {"seed", options.bootstrap.seed},
                               {"wer", words.json},
                               {"cer", characters.json}};
  return section;
}

}  // namespace

std::string score_report(const ReportOptions& options) {
  const SystemScores scores = score_system(options, options.hypotheses);
  Section report{.json = to_json(scores.total)};
  const auto add = [&](const char* key, Section section) {
    report.text += section.text;
    report.json[key] = std::move(section.json);
  };
  if (options.alignments) {
    add("alignments", alignments_section(scores));
  }
  if (options.speakers || options.utt2spk) {
    add("speakers", speakers_section(scores, options));
  }
  report.text += summary(scores.total);
  if (options.against) {
    add("against", against_section(scores, options));
  }
  return options.json ? report.json.dump() + '\n' : report.text;
}

}  // namespace ocd
