// Shell commands that the user has asked to have run.
#pragma once

#include <filesystem>
#include <string>

namespace ocd {

struct ShellCommand {
  std::string text;
  std::filesystem::path folder;  ///< Where it runs.
};

/// Runs the command in /bin/sh with no input, and saves its standard output. Its standard error is
/// the caller's. Throws InputError if it fails.
void run_shell_command(const ShellCommand& command, const std::filesystem::path& output);

}  // namespace ocd
