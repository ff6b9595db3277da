#pragma once

#include <chrono>
#include <ctime>

// The time that threads have computed for, which tells work from waiting.
namespace gpurun {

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
