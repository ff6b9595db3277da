#pragma once

#include <chrono>
#include <functional>
#include <utility>

#include "trainer/backend/cuda/handles.h"

namespace gpurun::cuda {

/// Waits for the GPU under a deadline, which the driver's own waits do not have.
class Waiter {
 public:
  /// A wait may last `timeout`, or ten times the longest so far: a slow GPU is not a hung one.
  explicit Waiter(std::chrono::milliseconds timeout) : timeout_(timeout), drained_(make_event()) {}

  /// `look` is called during long waits, and throws if it knows that waiting is in vain.
  void watch(std::function<void()> look) { look_ = std::move(look); }

  /// Until the work before the event's last recording is done. On failure, the device is abandoned.
  void wait(const Event& event);
  /// Until all that the stream has queued is done.
  void drain(const Stream& stream);
  /// The same for destructors: a failure only abandons the device.
  void drain_quietly(const Stream& stream) noexcept;

 private:
  using Clock = std::chrono::steady_clock;

  Clock::duration timeout_;
  Event drained_;
  std::function<void()> look_;
};

}  // namespace gpurun::cuda
