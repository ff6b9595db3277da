#include "runner/agent/sweeper.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "runner/devices/system_file.h"
#include "runner/launch/descendants.h"
#include "runner/launch/pipe.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

std::vector<int> numbers_in(const fs::path& folder) {
  std::vector<int> numbers;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (const auto number = leading_number(entry->path().filename().string())) {
      numbers.push_back(static_cast<int>(*number));
    }
  }
  return numbers;
}

/// Returns whether it found any.
bool kill_marked(const std::string& entry) {
  bool found = false;
  for (const pid_t pid : numbers_in("/proc")) {
    const std::string entries =
        '\0' + read_system_file(fs::path("/proc") / std::to_string(pid) / "environ");
    if (entries.find(entry) == std::string::npos) continue;
    for (const pid_t below : descendants_of(pid)) ::kill(below, SIGKILL);
    ::kill(pid, SIGKILL);
    found = true;
  }
  return found;
}

[[noreturn]] void stand_by(int lifeline, const Variable& mark, const fs::path& scratch) {
  // Neither a signal to the agent's group nor one to all that are named gpurun reaches it.
  ::setsid();
  ::prctl(PR_SET_NAME, "job-sweeper");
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
  const std::string entry = '\0' + mark.name + '=' + mark.value + '\0';
  for (int looks = 0; looks < kMostLooks && kill_marked(entry); ++looks) ::usleep(10'000);
  std::error_code ignored;
  fs::remove_all(scratch, ignored);
  std::_Exit(0);
}

}  // namespace

Sweeper::Sweeper(const fs::path& scratch)
    : mark_{"GPURUN_ATTEMPT", scratch.filename().string() + "-" + std::to_string(::getpid())} {
  Pipe line = make_pipe();
  const pid_t child = ::fork();
  if (child < 0) throw_errno("", "start a process");
  if (child == 0) stand_by(line.reader.get(), mark_, scratch);
  lifeline_ = std::move(line.writer);
}

}  // namespace gpurun
