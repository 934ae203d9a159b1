// Training several learners with several seeds, and the table of their error rates.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "host/training/trainer.hpp"

namespace ocd {

struct Contender {
  std::string name;
  Recipe recipe;  ///< Its runs take this seed and those after it.
};

/// The rows that `names` asks for: each a variant that the recipe lists, or else a learner. With no
/// names, all the variants, or else all the learners. `assignments` apply to every row, last.
std::vector<Contender> load_contenders(const std::string& recipe, std::vector<std::string> names,
                                       const std::vector<std::string>& assignments);

struct ComparisonJob {
  TrainingJob job;  ///< Each run has its contender's recipe, and a folder inside `job.out`.
  std::vector<Contender> contenders;
  int seeds = 1;
  std::vector<std::filesystem::path> tests;  ///< Manifests.
  std::optional<int> beam;                   ///< By default each recipe's.
};

struct ComparisonTable {
  struct Row {
    std::string name;
    std::vector<std::vector<Evaluation>> results;  ///< For each test, then each seed.
  };

  std::vector<std::string> tests;
  std::vector<Row> rows;
};

/// Checks all the input first. Runs that an earlier call finished are only scored again, and one
/// that it began is resumed.
ComparisonTable compare(const ComparisonJob& comparison, Progress& progress);

/// In Markdown: percentages, as the mean and the sample standard deviation over the seeds.
std::string to_markdown(const ComparisonTable& table);

/// With rates as fractions, and each seed's own.
std::string to_json_text(const ComparisonTable& table);

}  // namespace ocd
