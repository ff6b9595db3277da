#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <string>

#include "common/core/stopwatch.h"
#include "runner/job/job.h"
#include "runner/report/console.h"
#include "runner/report/live_folder.h"
#include "runner/report/progress_view.h"
#include "runner/report/summary.h"
#include "runner/report/tensorboard.h"
#include "runner/runs/checkpoint_writer.h"
#include "runner/runs/stored_summary.h"
#include "runner/supervise/supervisor.h"

namespace gpurun {

enum class Verbosity { quiet, normal, verbose };

/// Turns a run's events into its folder's files and the lines on the screen.
class RunReporter final : public RunListener {
 public:
  /// What it reports on. All of it must outlive the reporter.
  struct Run {
    const Job& job;
    const TrainingSetup& setup;
    OpenFolder folder;
    Stopwatch began;  ///< Since the command was given.
    CheckpointWriter& checkpoints;
    std::string command;  ///< As typed, less the options that choose the folder.
  };

  /// Prints the plan.
  RunReporter(Run run, Plan plan, Console& console, Verbosity verbosity);

  /// The folder holds an earlier command's run, and taking it up gives these warnings.
  void resuming(const StoredSummary& earlier, const std::vector<Notice>& warnings,
                const StoredCheckpoint& start);
  /// The next attempt begins with this checkpoint, which is empty for step 0.
  void begin_at(const StoredCheckpoint& start);
  /// The last attempt has failed, and another will follow.
  void restarting(const Diagnosis& failure);
  /// The last attempt is given up, and this plan is next. Prints what has changed, and why.
  void replanned(Plan plan);
  void warn(const Notice& warning);

  void launched() override;
  void worker_started(int rank, int pid) override;
  void training_started() override;
  void progressed(const Progress& progress) override;
  void measured(const std::vector<Measurement>& measurements) override;
  void saved(CheckpointEnd end) override;
  void fell_back(const Notice& notice) override;
  void sampled(const std::vector<GpuSample>& samples) override;
  void output(int rank, std::string_view text) override;
  void stopping(int signal) override;
  void tick() override;

  /// Saves the last summary, and says how the run ended. Returns the exit code.
  [[nodiscard]] int conclude(AttemptResult ending);

 private:
  using Clock = std::chrono::steady_clock;

  void echo(int rank, std::string_view text);
  void review(const std::vector<Outcome>& outcomes);
  void warn_unsaved();
  void write_summary();
  void write_profile();
  void print_ending(const AttemptResult& ending);

  Run run_;
  Plan plan_;
  Console& console_;
  Verbosity verbosity_;
  ProgressView view_;
  LiveFolder folder_;
  RunState state_;
  TensorBoardWriter events_;
  Stopwatch training_;
  Clock::time_point summary_due_;
  std::map<int, std::string> unfinished_lines_;  ///< By rank.
  bool has_launched_ = false;
  bool warned_unsaved_ = false;
};

}  // namespace gpurun
