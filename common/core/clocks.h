#pragma once

#include <chrono>
#include <ctime>

namespace gpurun {

/// The time since it was made, on a clock that never jumps.
class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// The time that threads have computed for, which tells work from waiting.

/// By default, of the calling thread.
[[nodiscard]] inline std::chrono::nanoseconds cpu_time(clockid_t clock = CLOCK_THREAD_CPUTIME_ID) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

[[nodiscard]] inline std::chrono::nanoseconds cpu_time_of_other_threads() {
  return cpu_time(CLOCK_PROCESS_CPUTIME_ID) - cpu_time();
}

}  // namespace gpurun
