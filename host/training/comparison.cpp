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

void score_run(const ComparisonJob& comparison, const fs::path& run, ComparisonTable::Row& row,
               Progress& progress) {
  const Model model = Model::read(run);
  Device device = open_device(comparison.job.device, model.recipe);
  const DeviceModel loaded(device, model);
  ops::BeamOptions beam = model.recipe.decode.beam;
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
  std::vector<Variant> variants = load_variants(recipe);
  const std::size_t listed = variants.size();
  for (const LearnerPreset& preset : kLearnerPresets) {
    variants.push_back({std::string(preset.name), {message("learner.name=", preset.name)}});
  }
  for (std::size_t i = 0, all = !names.empty() ? 0
                                : listed > 0   ? listed
                                               : variants.size();
       i < all; ++i) {
    names.push_back(variants[i].name);
  }
  std::vector<Contender> contenders;
  for (const std::string& name : names) {
    contenders.push_back(with_origin('"' + name + '"', [&] {
      require_plain(name);
      if (std::ranges::count(names, name) > 1) {
        throw InputError("it is named twice");
      }
      const auto variant = std::ranges::find(variants, name, &Variant::name);
      std::vector<std::string> all =
          variant != variants.end() ? variant->assignments : std::vector{"learner.name=" + name};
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
      progress.note(message("== ", job.out.string()));
      train(job, progress);
      score_run(comparison, job.out, table.rows[row++], progress);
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
    return message(std::fixed, std::setprecision(2), 100 * rate);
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
