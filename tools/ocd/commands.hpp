// The subcommands of `ocd`. Each adds its flags, its help and its callback to the program.
#pragma once

#include <CLI/CLI.hpp>

namespace ocd {

void add_prepare_command(CLI::App& app);
void add_train_command(CLI::App& app);
void add_compare_command(CLI::App& app);
void add_decode_command(CLI::App& app);
void add_evaluate_command(CLI::App& app);
void add_score_command(CLI::App& app);
void add_oracle_command(CLI::App& app);

}  // namespace ocd
