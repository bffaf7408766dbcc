//===- Process.cpp - Runs another program ---------------------------------===//

#include "tegula/Support/Process.h"
#include "tegula/Support/Fork.h"
#include "tegula/Support/Interruption.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/Error.h"

#include <csignal>
#include <cstdlib>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace llvm;

namespace tegula {

/// Starts `command` with its output going to the descriptor `output`.
static ErrorOr<pid_t> spawn(ArrayRef<std::string> command, int output) {
  std::vector<char *> arguments;
  for (const std::string &word : command)
    arguments.push_back(const_cast<char *>(word.c_str()));
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY,
                                   0);

  // In a process group of its own, the program can be killed together with its
  // children, and the host alone decides what Ctrl-C means. It must be able to
  // wait for those children even if the host ignores SIGCHLD.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t restored;
  sigemptyset(&restored);
  sigaddset(&restored, SIGCHLD);
  posix_spawnattr_setsigdefault(&attributes, &restored);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  // ptxas touches each page of its heap once. Huge pages save it a tenth of its
  // time on a small kernel.
  std::vector<char *> variables;
  for (char **variable = environ; *variable; ++variable)
    variables.push_back(*variable);
  std::string tunables =
      "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=4194304";
  if (!std::getenv("GLIBC_TUNABLES"))
    variables.push_back(tunables.data());
  variables.push_back(nullptr);

  pid_t child = 0;
  int error = posix_spawnp(&child, arguments.front(), &files, &attributes,
                           arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error)
    return std::error_code(error, std::generic_category());
  return child;
}

/// Reads until `child` and its children have closed the pipe.
static std::string readOutput(int pipe, pid_t child) {
  constexpr int pollMilliseconds = 20;
  std::string output;
  while (!pollInterruption()) {
    pollfd request = {pipe, POLLIN, 0};
    if (poll(&request, 1, pollMilliseconds) <= 0)
      continue;
    char buffer[4096];
    ssize_t size =
        sys::RetryAfterSignal(-1, ::read, pipe, &buffer[0], sizeof(buffer));
    if (size <= 0)
      return output;
    output.append(buffer, size);
  }
  kill(-child, SIGKILL);
  return output;
}

ErrorOr<ProcessResult> runProcess(ArrayRef<std::string> command) {
  // A process that was forked now would keep the pipe's writing end open.
  DelayFork whileBothEndsAreOpen;
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    return errnoAsErrorCode();
  scope_exit closeReadingEnd([&] { close(ends[0]); });
  ErrorOr<pid_t> child = spawn(command, ends[1]);
  close(ends[1]);
  if (!child)
    return child.getError();

  AllowFork whileWaiting;
  ProcessResult result{readOutput(ends[0], *child)};
  if (int status = 0;
      sys::RetryAfterSignal(-1, ::waitpid, *child, &status, 0) == *child)
    result.status = status;
  return result;
}

} // namespace tegula
