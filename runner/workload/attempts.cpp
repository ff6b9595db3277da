#include "runner/workload/attempts.h"

#include <csignal>
#include <utility>

#include "common/core/paths.h"
#include "runner/plan/resume_plan.h"
#include "runner/runs/checkpoint_folder.h"
#include "runner/supervise/next_fallback.h"
#include "runner/supervise/restart.h"
#include "runner/workload/device_benchmark.h"
#include "runner/workload/grouping.h"
#include "runner/workload/preparation.h"

namespace gpurun {
namespace {

bool is_whole(const std::filesystem::path& store) {
  try {
    static_cast<void>(open_dataset(store));
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Damaged rows make a loss that is not finite too, and another learning rate would not help.
void blame_damaged_store(const RunContext& run, AttemptResult& ending) {
  const Dataset& data = run.setup.dataset;
  if (ending.failure.empty() || ending.failure.front().fault != Fault::diverged) return;
  if (!is_there(data.store) || is_whole(data.store)) return;
  ending.failure = {{.fault = Fault::system,
                     .where = data.store.string(),
                     .cause = "the prepared data was damaged while the run was using it",
                     .remedy = "check the disk and the memory, and start anew with --fresh"}};
}

/// Waits until the disk has what the workers have saved, or for a second Ctrl-C.
void finish_saving(const RunContext& run, AttemptResult& ending) {
  const bool has_model = !ending.outcomes.empty();
  run.checkpoints.end(has_model);
  // Whoever has pressed Ctrl-C twice, or whose grace is over, will not wait for a slow disk.
  const bool hurried = ending.signal != 0 && !has_model;
  // Some programs deliver one signal twice.
  if (ending.signal != 0) static_cast<void>(run.signals.take());
  int first = ending.signal;
  const auto is_patient = [&](int signal) {
    if (first != 0) return signal != SIGINT;
    first = signal;
    if (!has_model) ending.signal = signal;
    return true;
  };
  try {
    if (run.checkpoints.wait(hurried ? std::chrono::seconds(1) : CheckpointWriter::kDiskPatience,
                             [&] { throw_if_stopped(run.signals, is_patient); }) ||
        hurried) {
      return;
    }
    run.reporter.warn({.cause = "checkpoint_failed",
                       .message = "the disk has not taken the last checkpoint in time",
                       .remedy = "check the disk"});
  } catch (const Stopped&) {
    ending = {.failure = {{.fault = Fault::peer_lost,
                           .cause = "stopped at once, without waiting for the disk"}},
              .signal = first};
  }
}

std::optional<StoredCheckpoint> newest_checkpoint(const RunContext& run) {
  std::vector<Notice> warnings;
  auto checkpoint = CheckpointFolder(run.folder.path()).load(run.setup, warnings);
  for (const Notice& warning : warnings) run.reporter.warn(warning);
  run.checkpoints.begin(checkpoint ? &*checkpoint : nullptr);
  return checkpoint;
}

/// New workers open the prepared data and the starting weights again. The cache may have been
/// deleted or damaged meanwhile, which is mended, or the files changed, which would make another
/// experiment.
void renew_inputs(const RunContext& run, std::optional<TrainingSetup>& renewed) {
  const std::filesystem::path& store = run.setup.dataset.store;
  if (!is_whole(store))
    renewed =
        make_training_setup(run.job.experiment, preparation_context(run.job), run.record.rules);
  const bool same_data = !renewed || (renewed->dataset.store == store &&
                                      renewed->dataset.fingerprint == run.record.data);
  if (same_data && record_of(run.setup).weights == run.record.weights) return;
  throw Error(Diagnosis{
      .fault = Fault::system,
      .where = run.job.experiment.places.of(same_data ? "model.weights" : "data"),
      .cause = "the workers cannot be started again, since this has changed during the run",
      .remedy = "put the earlier files back, and run the job again"});
}

}  // namespace

Plan plan_attempt(const Job& job, const TrainingSetup& setup, const Hardware& hardware,
                  const std::optional<StoredCheckpoint>& checkpoint) {
  return checkpoint ? plan_to_resume(job, setup, hardware, checkpoint->state)
                    : make_plan(job, setup, hardware);
}

AttemptResult make_attempts(const RunContext& run, Cluster& cluster, Hardware hardware, Plan plan,
                            std::optional<StoredCheckpoint> checkpoint) {
  RestartPolicy policy(run.job.recovery.restarts);
  std::optional<TrainingSetup> renewed;  // Holds a store that had to be prepared again.
  while (true) {
    Attempt attempt = make_attempt(run.job, run.setup, plan, cluster);
    attempt.assignment.profile = run.profile;
    attempt.writer = &run.checkpoints;
    if (checkpoint) {
      attempt.start = &*checkpoint;
      attempt.assignment.algorithms = checkpoint->state.algorithms;
      attempt.assignment.state = write_state(checkpoint->state);
      attempt.assignment.has_best_weights = checkpoint->has_best_weights();
    }
    run.reporter.begin_at(checkpoint ? *checkpoint : StoredCheckpoint{});
    AttemptResult ending = supervise(attempt, run.signals, run.reporter);
    finish_saving(run, ending);
    if (!ending.outcomes.empty()) return ending;
    blame_damaged_store(run, ending);

    // A step down before the first step gives something up, so it needs no limit of its own.
    const std::optional<Hardware> left = next_fallback(hardware, plan, ending);
    ending.failure = name_devices(plan, ending);
    if (!left && !policy.allows(ending, run.checkpoints.written_step())) return ending;
    renew_inputs(run, renewed);
    checkpoint = newest_checkpoint(run);
    if (!left) run.reporter.restarting(ending.failure.front());
    if (ending.loss != AttemptResult::Loss::none) {
      cluster.lose(ending.failure.front(), ending.loss == AttemptResult::Loss::lasting);
    }
    try {
      const Hardware earlier = left ? *left : hardware;
      const bool test_gpus = !left && !plan.gpus().empty();
      hardware = earlier;
      regroup(run.job, run.setup, run.signals, cluster, hardware, test_gpus);
      if (test_gpus) remember_failures(hardware, earlier, plan, ending);
      DeviceBenchmark(run.job, run.setup, run.signals, cluster, hardware).balance();
    } catch (const Stopped& stopped) {
      ending.signal = stopped.signal;
      return ending;
    }
    plan = plan_attempt(run.job, run.setup, hardware, checkpoint);
    run.reporter.replanned(plan);
  }
}

}  // namespace gpurun
