#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// Control over every process below this one, whatever session it has moved to.
namespace gpurun {

// What /proc says of processes. One that is gone has no parent, fields or variables.

/// The names in a folder that are numbers: processes in /proc, descriptors in /proc/self/fd.
[[nodiscard]] std::vector<int> numbers_in(const std::filesystem::path& folder);

/// The fields of `stat` that follow the name, from the state on, with blanks between them.
[[nodiscard]] std::string stat_of(pid_t pid);
/// 0 for none.
[[nodiscard]] pid_t parent_of(pid_t pid);

/// Whether an entry of the environment that it was started with begins with `start`.
[[nodiscard]] bool was_started_with(pid_t pid, const std::string& start);

/// Makes this process the parent of any descendant that is orphaned, so that none escapes.
void adopt_orphans();

/// Parents come before their children.
[[nodiscard]] std::vector<pid_t> descendants_of(pid_t ancestor);

/// It reads only the line between the two.
[[nodiscard]] bool descends_from(pid_t pid, pid_t ancestor);

void signal_descendants(int signal);

/// Kills and reaps them all, except the children in `spared` and what is below those. It gives up
/// after some seconds on one that the kernel cannot end.
void kill_descendants(const std::vector<pid_t>& spared = {});

/// The same for one child.
void kill_and_reap(pid_t child) noexcept;

/// Waits for children to end. It holds SIGCHLD back for its lifetime, so that a death cannot slip
/// in between a look at the children and the wait.
class ChildWaiter {
 public:
  /// A killed process is gone at once, unless it is stuck in the kernel.
  static constexpr std::chrono::seconds kKillTimeout{10};

  explicit ChildWaiter(std::chrono::milliseconds timeout = kKillTimeout)
      : deadline_(std::chrono::steady_clock::now() + timeout) {
    ::sigemptyset(&deaths_);
    ::sigaddset(&deaths_, SIGCHLD);
    ::pthread_sigmask(SIG_BLOCK, &deaths_, &before_);
  }
  ChildWaiter(const ChildWaiter&) = delete;
  ChildWaiter& operator=(const ChildWaiter&) = delete;
  ~ChildWaiter() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  /// Returns when it is worth looking again; false once the time is over.
  [[nodiscard]] bool wait() const {
    if (std::chrono::steady_clock::now() >= deadline_) return false;
    // Another thread may take the signal, so this never sleeps long.
    const timespec longest{.tv_nsec = 50'000'000};
    ::sigtimedwait(&deaths_, nullptr, &longest);
    return true;
  }

 private:
  std::chrono::steady_clock::time_point deadline_;
  sigset_t deaths_{};
  sigset_t before_{};
};

}  // namespace gpurun
