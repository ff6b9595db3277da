#include "trainer/backend/cuda/waiter.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

namespace gpurun::cuda {

void Waiter::wait(const Event& event) {
  using namespace std::chrono_literals;
  const Clock::time_point start = Clock::now();
  Clock::duration waited{};
  try {
    int status = 0;
    while ((status = driver().cuEventQuery(event.get())) == kCUDA_ERROR_NOT_READY) {
      waited = Clock::now() - start;
      // A sleep overshoots by about 0.1 ms, which matters only to short waits.
      if (waited < 2ms) {
        std::this_thread::yield();
        continue;
      }
      if (look_) look_();
      if (waited > timeout_) {
        // Under NCCL one hung GPU holds up all, so the first to time out is not to blame.
        throw Error({.fault = look_ ? Fault::collective_failed : Fault::device_fault,
                     .cause = fmt::format("the GPU{} has not finished its work after {:.0f} s",
                                          look_ ? ", or another that it waits for," : "",
                                          std::chrono::duration<double>(waited).count()),
                     .remedy = "run `gpurun doctor`; if a step really takes that long, raise "
                               "recovery.stall_timeout"});
      }
      std::this_thread::sleep_for(100us);
    }
    check(status, "finish its work");
  } catch (const Error&) {
    abandon_device();
    throw;
  }
  timeout_ = std::max(timeout_, 10 * waited);
}

void Waiter::drain(const Stream& stream) {
  record(drained_, stream);
  wait(drained_);
}

void Waiter::drain_quietly(const Stream& stream) noexcept {
  try {
    if (!device_abandoned()) drain(stream);
  } catch (const std::exception&) {
    abandon_device();
  }
}

}  // namespace gpurun::cuda
