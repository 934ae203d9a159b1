#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "host/common/error.hpp"
#include "tools/ocd/commands.hpp"

namespace {

constexpr int kFailure = 1;
constexpr int kBadInput = 2;

constexpr const char* kMainFooter =
    R"(`ocd COMMAND --help` says more. From recordings to an error rate:
  ocd prepare fsdd free-spoken-digit-dataset data/digits
  ocd train digits --train data/digits/train.jsonl --valid data/digits/valid.jsonl --out runs/digits
  ocd evaluate runs/digits data/digits/test.jsonl)";

/// An idle OpenMP thread spins for milliseconds by default. Beside one busy program, that starves
/// the thread which it waits for, and training can run 30 times slower. A short spin costs nothing
/// on an idle machine. OpenMP reads the setting only as it loads, so the program starts again with
/// it.
void restart_with_short_spins(char** argv) {
  // NOLINTBEGIN(concurrency-mt-unsafe): there is only one thread yet.
  if (std::getenv("OMP_WAIT_POLICY") == nullptr && std::getenv("GOMP_SPINCOUNT") == nullptr) {
    std::error_code ignored;
    ::setenv("GOMP_SPINCOUNT", "1000", 1);
    ::execv(std::filesystem::read_symlink("/proc/self/exe", ignored).c_str(), argv);
  }
  // NOLINTEND(concurrency-mt-unsafe)
}

int run(int argc, char** argv) {
  if (const std::string_view command = argc > 1 ? argv[1] : "";
      command == "train" || command == "compare") {
    restart_with_short_spins(argv);
  }
  CLI::App app("Trains speech recognisers by Optimal Completion Distillation.", "ocd");
  app.set_version_flag("--version", "ocd " OCD_VERSION);
  app.require_subcommand(0, 1);
  ocd::add_prepare_command(app);
  ocd::add_train_command(app);
  ocd::add_compare_command(app);
  ocd::add_decode_command(app);
  ocd::add_evaluate_command(app);
  ocd::add_score_command(app);
  ocd::add_oracle_command(app);
  app.footer(kMainFooter);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return kBadInput;
  }
  if (!std::cout.flush()) {
    throw std::runtime_error("cannot write to standard output");
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "ocd: " << error.what() << '\n';
    return dynamic_cast<const ocd::InputError*>(&error) != nullptr ? kBadInput : kFailure;
  }
}
