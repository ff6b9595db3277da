#pragma once

#include <chrono>
#include <csignal>

namespace gpurun {

/// Waits for children to end. It holds SIGCHLD back for its lifetime, so that a death cannot slip
/// in between a look at the children and the wait.
class ChildWaiter {
 public:
  /// A killed process is gone at once, unless it is stuck in the kernel.
  static constexpr std::chrono::seconds kKillPatience{10};

  explicit ChildWaiter(std::chrono::milliseconds patience = kKillPatience)
      : deadline_(std::chrono::steady_clock::now() + patience) {
    ::sigemptyset(&deaths_);
    ::sigaddset(&deaths_, SIGCHLD);
    ::pthread_sigmask(SIG_BLOCK, &deaths_, &before_);
  }
  ChildWaiter(const ChildWaiter&) = delete;
  ChildWaiter& operator=(const ChildWaiter&) = delete;
  ~ChildWaiter() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  /// Returns when it is worth looking again; false once the patience is spent.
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
