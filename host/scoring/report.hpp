// All that `ocd score` says of a file of hypotheses.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "host/scoring/alignment.hpp"
#include "host/scoring/bootstrap.hpp"

namespace ocd {

struct ReportOptions {
  std::filesystem::path references;
  std::filesystem::path hypotheses;
  AlignmentOptions alignment;
  bool alignments = false;
  bool speakers = false;
  std::optional<std::filesystem::path> utt2spk;  ///< Implies `speakers`.
  std::optional<std::filesystem::path> against;  ///< A second system's hypotheses.
  BootstrapOptions bootstrap;
  bool json = false;
};

/// Text for people or one line of JSON, with its last line end. Throws InputError on a bad file.
std::string score_report(const ReportOptions& options);

}  // namespace ocd
