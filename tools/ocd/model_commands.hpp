// What the commands that run a model have in common.
#pragma once

#include <sys/ioctl.h>
#include <unistd.h>
#include <CLI/CLI.hpp>

#include <iostream>
#include <optional>
#include <string>

#include "host/training/progress.hpp"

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

inline Progress standard_error_progress() {
  constexpr int kUsualColumns = 80;
  winsize size{};
  const bool terminal = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0;
  return {std::cerr, !terminal ? 0 : size.ws_col > 0 ? size.ws_col : kUsualColumns};
}

}  // namespace ocd
