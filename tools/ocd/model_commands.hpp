// What the commands that run a model have in common.
#pragma once

#include <sys/ioctl.h>
#include <unistd.h>
#include <CLI/CLI.hpp>

#include <iostream>
#include <optional>
#include <string>

#include "host/training/trainer.hpp"

namespace ocd {

inline void add_device_option(CLI::App& command, std::optional<DeviceKind>& device) {
  const auto choose = [&device](const std::string& name) {
    if (name != "auto") {
      device = name == "cuda" ? DeviceKind::cuda : DeviceKind::cpu;
    }
  };
  command
      .add_option_function<std::string>(
          "--device", choose, "Where to run; auto, the default, takes a GPU if there is one")
      ->transform(CLI::IsMember({"auto", "cuda", "cpu"}, CLI::ignore_case).description(""))
      ->type_name("auto|cuda|cpu");
}

inline CLI::Option* add_path_option(CLI::App& command, const char* name,
                                    std::filesystem::path& path, const char* type,
                                    const char* help) {
  return command
      .add_option_function<std::string>(
          name, [&path](const std::string& text) { path = text; }, help)
      ->type_name(type);
}

/// A recipe as the command line gives it.
struct RecipeArguments {
  std::string name;
  std::vector<std::string> assignments;
};

/// The options that `train` and `compare` share, but for their files.
inline void add_training_options(CLI::App& command, RecipeArguments& recipe, TrainingJob& job) {
  command.add_option("RECIPE", recipe.name, "A JSON file, or a built-in name such as digits")
      ->required()
      ->type_name("");
  command.add_option("--set", recipe.assignments, "Change a key of the recipe; may be repeated")
      ->allow_extra_args(false)
      ->type_name("KEY=VALUE");
  CLI::Option* const init = add_path_option(command, "--init", job.start.model, "RUN",
                                            "Start from this model's weights and tokens");
  add_path_option(command, "--subwords", job.start.subwords, "FILE",
                  "Write the pieces of this SentencePiece model")
      ->excludes(init);
  add_device_option(command, job.device);
}

inline void add_beam_option(CLI::App& command, std::optional<int>& width) {
  command.add_option("--beam", width, "Hypotheses kept at each step; by default the recipe's")
      ->check(CLI::Range(1, kMaxBeam).description(""))
      ->type_name("N");
}

inline Progress standard_error_progress() {
  constexpr int kUsualColumns = 80;
  winsize size{};
  const bool terminal = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0;
  return {std::cerr, !terminal ? 0 : size.ws_col > 0 ? size.ws_col : kUsualColumns};
}

}  // namespace ocd
