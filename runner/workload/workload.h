#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "runner/launch/signal_queue.h"
#include "runner/report/run_reporter.h"
#include "runner/runs/resume.h"
#include "runner/supervise/cluster.h"
#include "runner/supervise/rejoiner.h"
#include "runner/workload/run_job.h"

namespace gpurun {

/// What `run_job` finds and holds for a workload, in that order.
struct RunContext {
  Job job;
  const RunRequest& request;
  Console& console;
  std::optional<Cluster> connected;
  RunRecord record;
  std::optional<EarlierRun> earlier;
  Hardware hardware;
  std::optional<RunFolder> new_folder;  ///< If there is no earlier run.
  std::optional<Rejoiner> rejoiner;
  std::function<void()> on_tick;  ///< For what goes on beside the workers.

  /// The first call starts the agents, which a command that has finished before never needs.
  [[nodiscard]] Cluster& cluster();
  [[nodiscard]] const RunFolder& folder() const { return earlier ? earlier->folder : *new_folder; }
  [[nodiscard]] RunReporter::Run to_report() const {
    return {job,    console, folder().place(), request.began, request.invocation, request.verbosity,
            on_tick};
  }
};

/// What a job runs: the built-in trainer, or its `command`. `run_job` calls these in the order in
/// which they stand.
class Workload {
 public:
  Workload() = default;
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  virtual ~Workload() = default;

  /// Reads the inputs, and returns what makes the run the experiment that it is.
  [[nodiscard]] virtual RunRecord prepare() = 0;
  /// What the GPUs are to be tested for.
  [[nodiscard]] virtual SurveyRequest survey_request() const = 0;
  /// Sees to it that the other hosts have the inputs.
  virtual void send_inputs() {}
  /// As in `GpuReservation::Hooks`.
  virtual void judge_gpus(Hardware& hardware) const = 0;
  /// Only if the run must wait: plans for the hardware that it hopes for, without touching it, so
  /// that a job is refused now and not after the wait. `make_plan` then follows `open_folder`.
  virtual void forecast_plan(const Hardware& hardware) = 0;
  /// Places the workers on the context's hardware. `signals` is null before the folder is open.
  virtual void make_plan(const SignalQueue* signals) = 0;
  [[nodiscard]] virtual const Plan& plan() const = 0;
  [[nodiscard]] virtual GpusOnHosts planned_gpus() const = 0;

  /// Those that the run catches.
  [[nodiscard]] virtual std::vector<int> signals() const = 0;
  /// Whether the signal is for the workers alone, and stops nothing.
  [[nodiscard]] virtual bool passes_on(int /*signal*/) const { return false; }
  /// The folder is the run's from now on.
  [[nodiscard]] virtual RunReporter& open_folder() = 0;

  /// Starts the workers with the cluster's agents, and sees them to their end.
  [[nodiscard]] virtual AttemptResult attempt(const SignalQueue& signals) = 0;
  /// That of the newest checkpoint, as far as gpurun knows of any.
  [[nodiscard]] virtual std::int64_t checkpoint_step() const { return 0; }
  /// Another attempt follows: finds what it starts from.
  virtual void reload() {}
  /// Plans it, once the hosts have been surveyed again. May throw `Stopped`.
  virtual void replan(const SignalQueue& signals) = 0;
};

// `run` must outlive these.
[[nodiscard]] std::unique_ptr<Workload> trainer_workload(RunContext& run);
[[nodiscard]] std::unique_ptr<Workload> command_workload(RunContext& run);

}  // namespace gpurun
