#pragma once

#include <poll.h>

#include <csignal>
#include <utility>
#include <vector>

#include "runner/launch/pipe.h"

namespace gpurun {

/// Turns signals into events of a poll loop, for its lifetime. A process has one at a time.
class SignalQueue {
 public:
  explicit SignalQueue(const std::vector<int>& signals);
  SignalQueue(const SignalQueue&) = delete;
  SignalQueue& operator=(const SignalQueue&) = delete;
  ~SignalQueue();

  void watch(std::vector<pollfd>& watched) const;
  /// The signals that have arrived, in order. Never waits.
  [[nodiscard]] std::vector<int> take() const;

  /// Lets a signal do to this process what it would do without a queue.
  static void raise_with_default_action(int signal);

 private:
  Pipe pipe_;
  std::vector<std::pair<int, struct sigaction>> replaced_;
};

/// Whether the signal was inherited as ignored, as `nohup` leaves SIGHUP.
[[nodiscard]] bool is_ignored(int signal);

}  // namespace gpurun
