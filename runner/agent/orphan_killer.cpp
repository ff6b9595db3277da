#include "runner/agent/orphan_killer.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string>
#include <utility>

#include "common/core/error.h"
#include "runner/launch/pipe.h"
#include "runner/launch/process_tree.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

/// Returns whether it found any.
bool kill_marked(const std::string& entry) {
  bool found = false;
  for (const pid_t pid : numbers_in("/proc")) {
    if (!was_started_with(pid, entry)) continue;
    for (const pid_t below : descendants_of(pid)) ::kill(below, SIGKILL);
    ::kill(pid, SIGKILL);
    found = true;
  }
  return found;
}

[[noreturn]] void kill_when_orphaned(int lifeline, const EnvVariable& mark,
                                     const fs::path& scratch) {
  // Neither a signal to the agent's group nor one to all that are named gpurun reaches it.
  ::setsid();
  ::prctl(PR_SET_NAME, "stray-killer");
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  for (const int descriptor : numbers_in("/proc/self/fd")) {
    if (descriptor != lifeline) ::close(descriptor);
  }
  char nothing = 0;
  [[maybe_unused]] const ssize_t count = TEMP_FAILURE_RETRY(::read(lifeline, &nothing, 1));

  // A process may have forked since the last look.
  constexpr int kMostLooks = 200;
  const std::string entry = mark.name + '=' + mark.value + '\0';
  for (int looks = 0; looks < kMostLooks && kill_marked(entry); ++looks) ::usleep(10'000);
  std::error_code ignored;
  fs::remove_all(scratch, ignored);
  std::_Exit(0);
}

}  // namespace

OrphanKiller::OrphanKiller(const fs::path& scratch)
    : mark_{"GPURUN_ATTEMPT", scratch.filename().string() + "-" + std::to_string(::getpid())} {
  Pipe line = make_pipe();
  const pid_t child = ::fork();
  if (child < 0) throw_errno("", "start a process");
  if (child == 0) kill_when_orphaned(line.reader.get(), mark_, scratch);
  lifeline_ = std::move(line.writer);
}

}  // namespace gpurun
