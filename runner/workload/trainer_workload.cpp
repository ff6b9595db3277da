#include <csignal>
#include <utility>

#include "common/core/paths.h"
#include "runner/launch/executables.h"
#include "runner/plan/gpu_plan.h"
#include "runner/plan/resume_plan.h"
#include "runner/report/trainer_reporter.h"
#include "runner/runs/checkpoints/checkpoint_folder.h"
#include "runner/supervise/stop_signals.h"
#include "runner/workload/attempt_setup.h"
#include "runner/workload/device_benchmark.h"
#include "runner/workload/prepare_data.h"
#include "runner/workload/survey.h"
#include "runner/workload/workload.h"
#include "trainer/data/dataset.h"
#include "trainer/pretrained/pretrained_model.h"

namespace gpurun {
namespace {

/// Damaged rows make a loss that is not finite too, and another learning rate would not help.
void blame_damaged_store(const Dataset& data, AttemptResult& result) {
  if (result.failure.empty() || result.failure.front().fault != Fault::diverged) return;
  if (!path_exists(data.store) || open_if_whole(data.store)) return;
  result.failure = {{.fault = Fault::system,
                     .where = data.store.string(),
                     .cause = "the prepared data was damaged while the run was using it",
                     .remedy = "check the disk and the memory, and start anew with --fresh"}};
}

/// The built-in trainer: prepared data, and attempts that each begin at the newest checkpoint.
class TrainerWorkload final : public Workload {
 public:
  explicit TrainerWorkload(RunContext& run) : run_(run) {}

  RunRecord prepare() override {
    setup_ = prepare_during_survey(run_.job, run_.cluster(), run_.hardware, [&] {
      const bool quiet = run_.request.verbosity == Verbosity::quiet;
      return prepare_to_run(run_.job, run_.request.mode, run_.console, quiet);
    });
    return record_of(*setup_);
  }

  SurveyRequest survey_request() const override {
    return trainer_survey(run_.job, setup_->network.uses_cudnn, run_.cluster());
  }

  void send_inputs() override { run_.cluster().send_data(*setup_); }

  void judge_gpus(Hardware& hardware) const override {
    rule_out_gpus_without_room(run_.job, *setup_, hardware);
  }

  void forecast_plan(const Hardware& hardware) override {
    find_start();
    plan_ = plan_from_start(hardware);
    has_waited_ = true;
  }

  void make_plan(const SignalQueue* signals) override {
    has_waited_ ? renew_inputs() : find_start();
    benchmark_if_asked(run_.job, *setup_, run_.cluster(), run_.hardware,
                       start_ ? &start_->state : nullptr, signals);
    plan_ = plan_from_start(run_.hardware);
    if (reporter_) reporter_->planned(plan_);
  }

  const Plan& plan() const override { return plan_; }
  GpusOnHosts planned_gpus() const override {
    GpusOnHosts gpus;
    for (const PlannedHost& host : plan_.hosts) {
      for (const Gpu& gpu : plan_.gpus(host.name)) gpus.emplace_back(host.name, gpu);
    }
    return gpus;
  }
  std::vector<int> signals() const override { return trainer_signals(); }

  RunReporter& open_folder() override {
    if (!run_.earlier) {
      write_record(run_.folder().path(), run_.record);
    } else if (run_.earlier->next == EarlierRun::Next::extend || !start_ || !damage_.empty()) {
      // The model is replaced at the end, which is a loss unless the run goes on from its weights.
      keep_result(*run_.earlier);
    }
    checkpoints_.emplace(run_.folder().place(), run_.record, run_.job.checkpoint.keep);
    checkpoints_->begin(start_ ? &*start_ : nullptr);
    reporter_.emplace(run_.to_report(), *setup_, *checkpoints_, plan_);
    if (run_.earlier) resume(*run_.earlier);
    if (has_waited_) reporter_->store_planned_job();
    return *reporter_;
  }

  AttemptResult attempt(const SignalQueue& signals) override {
    const StoredCheckpoint none;
    const StoredCheckpoint& start = start_ ? *start_ : none;
    TrainerAttempt attempt = trainer_attempt(run_.job, *setup_, plan_, run_.cluster());
    attempt.assignment.profile = run_.request.profile;
    attempt.writer = &*checkpoints_;
    attempt.regroup = [this] { return run_.rejoiner ? run_.rejoiner->news() : ""; };
    if (start_) {
      attempt.start = &*start_;
      attempt.assignment.state = write_state(start.state);
      attempt.assignment.has_best_weights = start.has_best_weights();
    }
    reporter_->begin_at(start);
    AttemptResult result = supervise_trainer(attempt, signals, *reporter_);
    finish_saving(signals, result);
    blame_damaged_store(setup_->dataset, result);
    return result;
  }

  std::int64_t checkpoint_step() const override { return checkpoints_->written_step(); }

  void reload() override {
    renew_inputs();
    std::vector<Notice> warnings;
    start_ = CheckpointFolder(run_.folder().path()).load(*setup_, warnings);
    for (const Notice& warning : warnings) reporter_->warn(warning);
    checkpoints_->begin(start_ ? &*start_ : nullptr);
  }

  void replan(const SignalQueue& signals) override {
    DeviceBenchmark(run_.job, *setup_, signals, run_.cluster(), run_.hardware).balance();
    plan_ = plan_from_start(run_.hardware);
    reporter_->replanned(plan_);
  }

 private:
  void find_start() {
    if (run_.earlier) start_ = CheckpointFolder(run_.folder().path()).load(*setup_, damage_);
    find_trainer();
    if (run_.earlier || run_.request.mode == RunMode::fresh) return;
    const std::string reason = why_not_resumed(run_.job, run_.record);
    if (!reason.empty()) run_.console.print(reason + "\n");
  }

  [[nodiscard]] Plan plan_from_start(const Hardware& hardware) const {
    return start_ ? plan_to_resume(run_.job, *setup_, hardware, start_->state)
                  : gpurun::make_plan(run_.job, *setup_, hardware);
  }

  void resume(EarlierRun& earlier) {
    earlier.warnings.insert(earlier.warnings.end(), damage_.begin(), damage_.end());
    const StoredCheckpoint none;
    reporter_->resuming(earlier.summary, earlier.warnings, start_ ? *start_ : none);
    // After the summary: a longer record beside a finished summary would look like an early stop.
    write_record(run_.folder().path(), run_.record);
  }

  void finish_saving(const SignalQueue& signals, AttemptResult& result);
  void renew_inputs();

  RunContext& run_;
  std::optional<TrainingSetup> setup_;
  std::optional<TrainingSetup> renewed_;   ///< Holds a store that had to be prepared again.
  std::optional<StoredCheckpoint> start_;  ///< Of the next attempt; none for step 0.
  std::vector<Notice> damage_;             ///< To the earlier run's checkpoints.
  Plan plan_;
  std::optional<CheckpointWriter> checkpoints_;
  std::optional<TrainerReporter> reporter_;
  bool has_waited_ = false;
};

/// Waits until the disk has what the workers have saved, or for a second Ctrl-C.
void TrainerWorkload::finish_saving(const SignalQueue& signals, AttemptResult& result) {
  const bool has_model = !result.outcomes.empty();
  checkpoints_->end(has_model);
  // Whoever has pressed Ctrl-C twice, or whose grace is over, will not wait for a slow disk.
  const bool hurried = result.signal != 0 && !has_model;
  // Some programs deliver one signal twice.
  if (result.signal != 0) static_cast<void>(signals.take());
  int first = result.signal;
  const auto keeps_waiting = [&](int signal) {
    if (first != 0) return signal != SIGINT;
    first = signal;
    if (!has_model) result.signal = signal;
    return true;
  };
  try {
    if (checkpoints_->wait(hurried ? std::chrono::seconds(1) : CheckpointWriter::kDiskTimeout,
                           [&] { throw_if_stopped(signals, keeps_waiting); }) ||
        hurried) {
      return;
    }
    reporter_->warn({.cause = "checkpoint_failed",
                     .message = "the disk has not taken the last checkpoint in time",
                     .remedy = "check the disk"});
  } catch (const Stopped&) {
    result = {.failure = {{.fault = Fault::peer_lost,
                           .cause = "stopped at once, without waiting for the disk"}},
              .signal = first};
  }
}

/// New workers open the prepared data and the starting weights again. The cache may have been
/// deleted or damaged meanwhile, which is mended, or the files changed, which would make another
/// experiment.
void TrainerWorkload::renew_inputs() {
  const std::filesystem::path& store = setup_->dataset.store;
  if (!open_if_whole(store)) {
    Experiment experiment = run_.job.experiment;
    experiment.model.pretrained = setup_->experiment.model.pretrained;  // At the same commit.
    renewed_ = make_training_setup(experiment, preparation_context(run_.job), run_.record.rules,
                                   run_.job.env);
  }
  const bool same_data = !renewed_ || (renewed_->dataset.store == store &&
                                       renewed_->dataset.fingerprint == run_.record.data);
  const bool same_weights = setup_->pretrained ? setup_->pretrained->is_unchanged()
                                               : record_of(*setup_).weights == run_.record.weights;
  if (same_data && same_weights) return;
  const char* weights_key = setup_->pretrained ? "model.pretrained" : "model.weights";
  throw Error(
      {.fault = Fault::system,
       .where = run_.job.experiment.places.of(same_data ? weights_key : "data"),
       .cause = "the workers cannot be started again, since this has changed during the run",
       .remedy = "put the earlier files back, and run the job again"});
}

}  // namespace

std::unique_ptr<Workload> trainer_workload(RunContext& run) {
  return std::make_unique<TrainerWorkload>(run);
}

}  // namespace gpurun
