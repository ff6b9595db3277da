#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <thread>

#include "common/core/files.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/cli/commands.h"
#include "runner/job/run_folder.h"
#include "runner/runs/run_status.h"
#include "runner/runs/stop_request.h"

namespace gpurun {
namespace {

using namespace std::chrono_literals;

constexpr auto kStopTimeout = 5min;

bool is_submitted(const RunStatus& run) {
  return run.batch && run.batch->may_go_on() && !run.batch->submission.id.empty();
}

/// The one live or submitted run that `place` means or, if none is live, the last.
RunStatus choose_run(const std::filesystem::path& place) {
  const std::vector<RunStatus> runs = find_runs(place);
  std::vector<RunStatus> live;
  std::ranges::copy_if(runs, std::back_inserter(live),
                       [](const RunStatus& run) { return run.live || is_submitted(run); });
  if (runs.empty() || live.size() > 1) {
    throw Error(
        {Fault::invalid_job, place.string(),
         runs.empty()
             ? "this folder holds no run"
             : "several runs are live here: " +
                   joined(live, ", ", [](const RunStatus& run) { return run.folder.string(); }),
         "name one run's folder; `gpurun status` lists them"});
  }
  return live.empty() ? runs.back() : live.front();
}

}  // namespace

int stop_command(const std::filesystem::path& place, Console& console) {
  const RunStatus before = choose_run(resolve_run_argument(place));
  const std::string name = escape(before.folder.string());
  if (before.batch && is_submitted(before) && !before.live) {
    cancel(before.batch->submission);
    print_result(fmt::format("Cancelled Slurm job {}, which was to run {}.\n",
                             before.batch->submission.id, name));
    return 0;
  }
  if (!before.live) {
    print_result(
        fmt::format("{} is not running: its status is {}.\n", name, escape(before.summary.status)));
    return 0;
  }
  if (before.batch)
    write_atomically(SlurmFiles(before.folder).stopped, before.batch->submission.id);
  request_stop(before.folder);
  console.print(fmt::format("Asked {} to save and stop.\n", name));
  const auto deadline = std::chrono::steady_clock::now() + kStopTimeout;
  while (RunFolder::is_live(before.folder)) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw Error({Fault::peer_lost, before.folder.string(),
                   fmt::format("the run has not stopped after {} minutes", kStopTimeout.count()),
                   "if it was suspended with Ctrl-Z, continue it with `fg`; it will then stop"});
    }
    std::this_thread::sleep_for(20ms);
  }
  const RunStatus after = choose_run(before.folder);
  if (after.sweep) {
    print_result(fmt::format("{} is {}: {}.\n", name, escape(after.sweep->status),
                             describe_counts(*after.sweep)));
    return 0;
  }
  if (after.summary.is_command || after.summary.workers == 0) {
    print_result(fmt::format("{} is {}.\n", name, escape(after.summary.status)));
    return 0;
  }
  print_result(fmt::format("{} is {} at step {}; {}.\n", name, escape(after.summary.status),
                           format_count(after.summary.steps),
                           after.checkpoint_step > 0
                               ? "its checkpoint is of step " + format_count(after.checkpoint_step)
                               : "it has no checkpoint"));
  return 0;
}

}  // namespace gpurun
