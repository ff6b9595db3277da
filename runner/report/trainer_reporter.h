#pragma once

#include <map>
#include <string>
#include <utility>

#include "common/core/clocks.h"
#include "runner/report/progress_view.h"
#include "runner/report/run_reporter.h"
#include "runner/report/tensorboard.h"
#include "runner/runs/checkpoints/checkpoint_writer.h"

namespace gpurun {

/// Reports a run of the built-in trainer: its progress, metrics, checkpoints and scores.
class TrainerReporter final : public RunReporter {
 public:
  /// `setup` and `checkpoints` must outlive the reporter.
  TrainerReporter(Run run, const TrainingSetup& setup, CheckpointWriter& checkpoints, Plan plan);

  /// In place of the plan that the run was expected to have, while it waited.
  void planned(Plan plan) { plan_ = std::move(plan); }
  void print_plan() override;
  /// Writes `job.yaml`, with what the plan has decided.
  void store_planned_job() const;
  /// The folder holds an earlier gpurun's run, and taking it up gives these warnings.
  void resuming(const StoredSummary& earlier, const std::vector<Notice>& warnings,
                const StoredCheckpoint& start);
  /// The next attempt begins with this checkpoint, which is empty for step 0.
  void begin_at(const StoredCheckpoint& start);
  void restarting(const Diagnosis& failure) override;
  /// The last attempt is given up, and this plan is next. Prints what has changed, and why.
  void replanned(Plan plan);

  void launched() override;
  void worker_started(int rank, int pid) override;
  void training_started() override;
  void progressed(const Progress& progress) override;
  void measured(const std::vector<MetricsRecord>& measurements) override;
  void saved(CheckpointEnd&& end) override;
  void fell_back(const Notice& notice) override;
  void sampled(const std::vector<GpuSample>& samples) override;
  void output(int rank, Stream stream, std::string_view text) override;
  void stopping(int signal) override;
  void tick() override;

  void record(AttemptResult result) override;
  [[nodiscard]] int print_footer() override;

 private:
  [[nodiscard]] std::string summary() const override { return summary_json(setup_, plan_, state_); }
  void review(const std::vector<TrainingOutcome>& outcomes);
  void warn_unsaved();
  void write_profile(const std::vector<TrainingOutcome>& outcomes);

  const TrainingSetup& setup_;
  CheckpointWriter& checkpoints_;
  Plan plan_;
  ProgressView view_;
  TensorBoardWriter events_;
  Stopwatch training_;
  std::map<int, std::string> unfinished_lines_;  ///< By rank.
  bool has_earlier_workers_ = false;
  bool has_launched_ = false;
  bool warned_unsaved_ = false;
};

}  // namespace gpurun
