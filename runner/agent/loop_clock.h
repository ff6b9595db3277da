#pragma once

#include <algorithm>
#include <chrono>

#include "common/protocol/messages.h"

namespace gpurun {

/// The time for which an event loop has been listening. A long gap between two of its turns means
/// that the loop itself was away (Ctrl-Z, a paused container, a slow disk); that time is left out,
/// so that it is not held against the peers as silence.
class LoopClock {
 public:
  using Duration = std::chrono::steady_clock::duration;

  /// Call it on every turn of a loop that waits for at most one heartbeat.
  void tick() {
    const auto real = std::chrono::steady_clock::now();
    awake_ += std::min<Duration>(real - last_tick_, 2 * kHeartbeatInterval);
    longest_gap_ = std::max(longest_gap_, real - last_tick_);
    last_tick_ = real;
  }
  [[nodiscard]] Duration now() const { return awake_; }
  [[nodiscard]] Duration longest_gap() const { return longest_gap_; }

 private:
  std::chrono::steady_clock::time_point last_tick_ = std::chrono::steady_clock::now();
  Duration awake_{};
  Duration longest_gap_{};
};

}  // namespace gpurun
