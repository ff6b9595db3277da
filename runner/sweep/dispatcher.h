#pragma once

#include <string>
#include <vector>

#include "runner/job/job.h"
#include "runner/launch/signal_queue.h"
#include "runner/sweep/slots.h"
#include "runner/sweep/sweep_folder.h"
#include "runner/sweep/sweep_reporter.h"

namespace gpurun {

/// What the loop of a sweep works with. All of it must outlive the loop.
struct SweepContext {
  const Job& job;
  const CheckedSweep& checked;
  const SweepPlan& plan;
  const SweepFolder& place;
  const SignalQueue& signals;  ///< Of `dispatched_signals`.
  SweepReporter& reporter;
  std::vector<std::string> options;  ///< Further ones for each trial's `gpurun run`.
};

[[nodiscard]] std::vector<int> dispatched_signals(const Job& job);

/// Runs the waiting trials, one at a time on each slot, until none is left or a signal has stopped
/// them. Returns that signal, or 0.
[[nodiscard]] int dispatch_trials(const SweepContext& sweep);

}  // namespace gpurun
