// The last step for every corpus whose audio stays where it lies.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "host/common/shell.hpp"
#include "host/data/corpora/corpus.hpp"

namespace ocd {

/// A recording that exists only as a command's output.
struct AudioCommand {
  ShellCommand command;
  std::filesystem::path output;  ///< Relative to the output folder.
  std::string origin;
};

/// Completes the splits, runs the commands, checks and times each recording once, and writes the
/// manifests. Without commands, bad input leaves the output folder as it was.
std::vector<Split> write_corpus(std::vector<Split> splits, const PrepareOptions& options,
                                const std::vector<AudioCommand>& commands = {});

}  // namespace ocd
