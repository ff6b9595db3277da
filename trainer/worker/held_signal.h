#pragma once

#include <chrono>
#include <optional>

namespace gpurun {

/// Holds SIGTERM and SIGINT back for a moment. `pkill gpurun` sends them to the supervisor too,
/// whose stop request then follows, and the weights can be saved. A signal for this worker alone
/// brings no such request, and ends it as usual.
class HeldSignal {
 public:
  HeldSignal();

  /// Call it regularly, for as long as no stop has been requested.
  void deliver_if_overdue();

 private:
  std::optional<std::chrono::steady_clock::time_point> noticed_;
};

}  // namespace gpurun
