#include "runner/supervise/stop_signals.h"

#include <algorithm>
#include <csignal>

namespace gpurun {

std::vector<int> trainer_signals() {
  std::vector<int> signals = {SIGINT, SIGTERM, SIGUSR1};
  for (const int signal : {SIGHUP, SIGTSTP}) {
    if (!is_ignored(signal)) signals.push_back(signal);
  }
  return signals;
}

std::vector<int> command_signals(const std::set<int>& stop_signals) {
  std::vector<int> signals = trainer_signals();
  signals.insert(signals.end(), {SIGQUIT, SIGUSR2});
  for (const int signal : stop_signals) {
    // Under nohup, a hang-up stays ignored.
    if (signal != SIGHUP && std::ranges::count(signals, signal) == 0) signals.push_back(signal);
  }
  return signals;
}

bool is_passed_on(int signal, const std::set<int>& stop_signals) {
  return (signal == SIGUSR1 || signal == SIGUSR2) && !stop_signals.contains(signal);
}

void throw_if_stopped(const SignalQueue& signals, const std::function<bool(int)>& stops_nothing) {
  for (const int signal : signals.take()) {
    if (signal == SIGTSTP) {
      SignalQueue::raise_with_default_action(signal);
    } else if (!stops_nothing || !stops_nothing(signal)) {
      throw Stopped{signal};  // NOLINT(bugprone-std-exception-baseclass)
    }
  }
}

}  // namespace gpurun
