#include "runner/launch/container_init.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/core/error.h"
#include "runner/devices/cgroup.h"

namespace gpurun {
namespace {

/// A terminal sends these to the whole process group, so the child has its own already.
bool came_from_a_key(const siginfo_t& signal) {
  return signal.si_code == SI_KERNEL && (signal.si_signo == SIGINT || signal.si_signo == SIGQUIT);
}

/// Returns the child's status. It waits for as long as the child works, which has its deadlines.
int forward_signals_and_reap(pid_t child, const sigset_t& signals) {
  while (true) {
    siginfo_t signal{};
    if (::sigwaitinfo(&signals, &signal) < 0) continue;
    if (signal.si_signo != SIGCHLD && !came_from_a_key(signal)) ::kill(child, signal.si_signo);
    int status = 0;
    for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == child) return status;
    }
  }
}

}  // namespace

std::optional<MainProcessExit> serve_as_init() {
  if (::getpid() != 1) return std::nullopt;

  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    ::sigaddset(&signals, signal);
  }
  sigset_t before;
  ::sigprocmask(SIG_BLOCK, &signals, &before);
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, the child's status would be lost.
  const Cgroup cgroup;
  const std::int64_t kills = cgroup.memory_kills();

  const pid_t child = ::fork();
  if (child < 0) throw_errno("", "start a process");
  if (child == 0) {
    ::sigprocmask(SIG_SETMASK, &before, nullptr);
    return std::nullopt;
  }
  const int status = forward_signals_and_reap(child, signals);
  if (!WIFSIGNALED(status)) return MainProcessExit{.exit_code = WEXITSTATUS(status)};
  return MainProcessExit{
      .exit_code = 128 + WTERMSIG(status),
      .out_of_memory = WTERMSIG(status) == SIGKILL && cgroup.memory_kills() > kills};
}

}  // namespace gpurun
