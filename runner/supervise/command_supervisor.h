#pragma once

#include <set>
#include <vector>

#include "runner/launch/command_launch.h"
#include "runner/launch/signal_queue.h"
#include "runner/supervise/attempt.h"

namespace gpurun {

class Rendezvous;

/// One start of a `command`'s workers, of which only the output and the end can be seen.
struct CommandAttempt {
  std::vector<AttemptHost> hosts;
  std::vector<CommandLaunch> launches;  ///< For each of them.
  RecoverySpec recovery;
  bool names_hosts = false;
  std::set<int> stop_signals;    ///< Those that stop the run, beside the ones that always do.
  Rendezvous* others = nullptr;  ///< The other nodes, if each has a supervisor of its own.
};

/// See `EventLoop::run`.
[[nodiscard]] AttemptResult supervise_command(const CommandAttempt& attempt,
                                              const SignalQueue& signals,
                                              AttemptListener& listener);

}  // namespace gpurun
