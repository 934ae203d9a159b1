#include "host/training/comparison.hpp"

#include <nlohmann/json.hpp>

#include <iomanip>
#include <numeric>

#include "host/common/origin.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;

struct Metric {
  const char* key;
  const char* heading;
  EditCounts ErrorRates::* counts;
};

constexpr Metric kMetrics[] = {{"cer", "CER", &ErrorRates::characters},
                               {"wer", "WER", &ErrorRates::words}};

/// One metric over the seeds.
struct Spread {
  std::vector<double> rates;
  double mean = 0;
  std::optional<double> deviation;  ///< Of a sample, so one seed has none.

  Spread(const std::vector<Evaluation>& seeds, const Metric& metric) {
    for (const Evaluation& seed : seeds) {
      rates.push_back((seed.rates.*metric.counts).rate().value_or(NAN));
    }
    const auto count = static_cast<double>(rates.size());
    mean = std::reduce(rates.begin(), rates.end()) / count;
    double squares = 0;
    for (const double rate : rates) {
      squares += (rate - mean) * (rate - mean);
    }
    deviation = count > 1 ? std::optional(std::sqrt(squares / (count - 1))) : std::nullopt;
  }
};

/// A name becomes a folder's, and a cell of a table.
void require_plain(const std::string& name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("-_.+").find(static_cast<char>(c)) != std::string::npos;
  };
  if (name.empty() || !std::ranges::all_of(name, is_plain)) {
    throw InputError("expected a name of letters, digits and \"-_.+\"");
  }
}

/// A change to every row's learner would leave the rows with the wrong names.
void require_no_learner(const std::vector<std::string>& assignments) {
  for (const char* key :
       {"learner.name=", "learner.roll_in=", "learner.expert=", "learner.target="}) {
    if (std::ranges::any_of(assignments, [&](const auto& one) { return one.starts_with(key); })) {
      throw InputError("--set ", key,
                       "... would change what every row is; use --learners, or a "
                       "row in the recipe's \"compare\" section");
    }
  }
}

/// A row that is named for a learner is that learner, and the recipe's `own` stays as it is set.
std::vector<std::string> assignments_of(const std::string& name,
                                        const std::vector<Variant>& variants,
                                        std::string_view own) {
  const auto variant = std::ranges::find(variants, name, &Variant::name);
  const bool listed = variant != variants.end();
  std::vector<std::string> assignments;
  if (name != own &&
      (!listed || std::ranges::count(kLearnerPresets, name, &LearnerPreset::name) > 0)) {
    assignments.push_back("learner.name=" + name);
  }
  if (listed) {
    assignments.insert(assignments.end(), variant->assignments.begin(), variant->assignments.end());
  }
  return assignments;
}

/// Their stems, unless two are alike.
std::vector<std::string> names_of(const std::vector<fs::path>& tests) {
  std::vector<std::string> names;
  for (const fs::path& test : tests) {
    const bool clashes = std::ranges::count(tests, test.stem(), &fs::path::stem) > 1;
    names.push_back(clashes ? test.string() : test.stem().string());
  }
  return names;
}

SpeechSet read_test(const fs::path& manifest, const Recipe& recipe, Progress& progress) {
  return SpeechSet::cached(manifest, read_transcribed(manifest), recipe.features, progress);
}

void score_run(const ComparisonJob& comparison, const TrainingJob& job, ComparisonTable::Row& row,
               Progress& progress) {
  const Model model = Model::read(job.out);
  Device device = open_device(comparison.job.device, model.recipe);
  const DeviceModel loaded(device, model);
  ops::BeamOptions beam = job.recipe.decode.beam;
  beam.width = comparison.beam.value_or(beam.width);
  for (std::size_t index = 0; const fs::path& manifest : comparison.tests) {
    const SpeechSet test = read_test(manifest, model.recipe, progress);
    row.results[index++].push_back(evaluate(test.utterances, Transcriber(loaded, test).best(beam)));
  }
}

std::string as_cell(const std::string& text) {
  std::string cell;
  for (const char c : text) {
    cell += c == '|' ? std::string("\\|") : std::string(1, c);
  }
  return cell;
}

}  // namespace

std::vector<Contender> load_contenders(const std::string& recipe, std::vector<std::string> names,
                                       const std::vector<std::string>& assignments) {
  require_no_learner(assignments);
  const std::vector<Variant> variants = load_variants(recipe);
  if (names.empty()) {
    std::ranges::transform(variants, std::back_inserter(names), &Variant::name);
  }
  if (names.empty()) {
    for (const LearnerPreset& preset : kLearnerPresets) {
      names.emplace_back(preset.name);
    }
  }
  const std::string_view own = load_recipe(recipe, {}).learner_name;
  std::vector<Contender> contenders;
  contenders.reserve(names.size());
  for (const std::string& name : names) {
    contenders.push_back(with_origin('"' + name + '"', [&] {
      require_plain(name);
      if (std::ranges::count(names, name) > 1) {
        throw InputError("it is named twice");
      }
      std::vector<std::string> all = assignments_of(name, variants, own);
      all.insert(all.end(), assignments.begin(), assignments.end());
      return Contender{name, load_recipe(recipe, all)};
    }));
  }
  return contenders;
}

ComparisonTable compare(const ComparisonJob& comparison, Progress& progress) {
  ComparisonTable table{names_of(comparison.tests)};
  for (const Contender& contender : comparison.contenders) {
    table.rows.push_back({contender.name, {comparison.tests.size(), std::vector<Evaluation>{}}});
    Origins::read(comparison.job.start, contender.recipe);
    for (const fs::path& manifest : comparison.tests) {
      read_test(manifest, contender.recipe, progress);
    }
  }
  // Seed by seed, so that a comparison which is stopped early has every learner.
  for (int seed = 0; seed < comparison.seeds; ++seed) {
    for (std::size_t row = 0; const Contender& contender : comparison.contenders) {
      TrainingJob job = comparison.job;
      job.recipe = contender.recipe;
      job.recipe.seed += seed;
      job.out /= message(contender.name, "-seed", job.recipe.seed);
      job.resume = true;
      job.exact = true;
      progress.note(message("== ", job.out.string()));
      train(job, progress);
      score_run(comparison, job, table.rows[row++], progress);
    }
  }
  return table;
}

std::string to_markdown(const ComparisonTable& table) {
  std::string text = "| Learner |";
  std::string rule = "|---|";
  for (const std::string& test : table.tests) {
    for (const Metric& metric : kMetrics) {
      text += message(' ', as_cell(test), ' ', metric.heading, " % |");
      rule += "---|";
    }
  }
  text += '\n' + rule + '\n';
  const auto percent = [](double rate) {
    return std::isnan(rate) ? "undefined" : message(std::fixed, std::setprecision(2), 100 * rate);
  };
  for (const auto& [name, results] : table.rows) {
    text += "| " + name + " |";
    for (const std::vector<Evaluation>& seeds : results) {
      for (const Metric& metric : kMetrics) {
        const Spread spread(seeds, metric);
        text += message(' ', percent(spread.mean),
                        spread.deviation ? " ± " + percent(*spread.deviation) : "", " |");
      }
    }
    text += '\n';
  }
  return text;
}

std::string to_json_text(const ComparisonTable& table) {
  nlohmann::ordered_json json;
  for (const auto& [name, results] : table.rows) {
    for (std::size_t test = 0; test < results.size(); ++test) {
      nlohmann::ordered_json& cell = json[name][table.tests[test]];
      for (const Metric& metric : kMetrics) {
        const Spread spread(results[test], metric);
        cell[metric.key] = {{"mean", spread.mean},
                            {"deviation", spread.deviation.value_or(NAN)},
                            {"seeds", spread.rates}};
      }
      for (const Evaluation& seed : results[test]) {
        cell["capped"].push_back(seed.capped);
      }
    }
  }
  return json.dump() + '\n';
}

}  // namespace ocd
