#pragma once

#include <functional>
#include <set>
#include <vector>

#include "runner/launch/signal_queue.h"

// The signals that a run catches. `stop_signals` are those that stop a `command`, beside the ones
// that always do.
namespace gpurun {

[[nodiscard]] std::vector<int> trainer_signals();
[[nodiscard]] std::vector<int> command_signals(const std::set<int>& stop_signals);

/// Whether the signal is for a `command`'s workers alone, and stops nothing.
[[nodiscard]] bool is_passed_on(int signal, const std::set<int>& stop_signals);

/// Thrown when a stop signal comes while no workers run, so that there is nothing to save.
struct Stopped {
  int signal = 0;
};

/// Throws `Stopped` for a signal that has come, unless it `stops_nothing`. Ctrl-Z suspends.
void throw_if_stopped(const SignalQueue& signals,
                      const std::function<bool(int)>& stops_nothing = {});

}  // namespace gpurun
