#include "host/common/shell.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "host/common/error.hpp"

namespace ocd {
namespace {

pid_t start(const ShellCommand& command, const std::filesystem::path& output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0666);
  posix_spawn_file_actions_addchdir_np(&actions, command.folder.c_str());
  const std::array<const char*, 4> arguments{"sh", "-c", command.text.c_str(), nullptr};
  pid_t child = 0;
  const int error = posix_spawn(&child, "/bin/sh", &actions, nullptr,
                                const_cast<char* const*>(arguments.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(),
                            message("cannot run `", command.text, "` into ", output.string()));
  }
  return child;
}

}  // namespace

void run_shell_command(const ShellCommand& command, const std::filesystem::path& output) {
  const pid_t child = start(command, output);
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) {
      throw std::system_error(errno, std::generic_category(), "cannot wait for " + command.text);
    }
  }
  if (status != 0) {
    throw InputError("the command `", command.text, "`, run in ", command.folder.string(),
                     WIFEXITED(status) ? message(", exited with ", WEXITSTATUS(status))
                                       : message(", was killed by signal ", WTERMSIG(status)));
  }
}

}  // namespace ocd
