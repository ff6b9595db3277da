#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/core/clocks.h"
#include "runner/report/console.h"
#include "runner/report/page/page.h"
#include "runner/sweep/folds_summary.h"
#include "runner/sweep/slots.h"
#include "runner/sweep/sweep_folder.h"
#include "runner/sweep/trial_results.h"

namespace gpurun {

/// Turns a sweep's events into its folder's files and the lines on the screen. Trials are known by
/// their positions in the record.
class SweepReporter {
 public:
  struct Options {
    bool by_loss = true;               ///< As for `rank_trials`.
    std::string_view metric = "loss";  ///< Likewise.
    bool quiet = false;
    std::string command;  ///< As typed, less the options that choose the folder.
    std::function<std::vector<Notice>()> more_warnings;  ///< Asked for on each `tick`.
    const Dataset* first_fold = nullptr;                 ///< Its data, if the trials are folds.
    std::vector<Notice> notices;                         ///< Of that fold.
  };

  /// Prints the plan, and the `warnings` that the trials are known to give.
  SweepReporter(SweepFolder& place, const SweepPlan& plan, const std::vector<Notice>& warnings,
                Options options, Console& console);

  void started(std::size_t trial, const Slot& slot);
  /// It waits for GPUs, as `GpuReservation::waiting_for` says.
  void waits(std::size_t trial, const std::string& text);
  /// It has its devices.
  void runs_on(std::size_t trial, const std::string& label);
  /// Its slot could not run it, and it is back in the queue.
  void put_back(std::size_t trial, const Notice& reason, double seconds);
  void ended(std::size_t trial, const TrialResult& result, double seconds);
  void stopping(int signal);
  void tick();
  /// All folds have finished, and their average is being made.
  void averaging();
  /// `warnings` are those of making it.
  void averaged(TrainingOutcome outcome, std::vector<Notice> warnings);
  void cannot_average(const Diagnosis& problem);

  /// Says how the sweep ended, by that signal if it is not 0, and returns the exit code.
  [[nodiscard]] int conclude(int signal);

 private:
  using Clock = std::chrono::steady_clock;

  void tell(const TrialRecord& trial, const std::string& news);
  void pass_on(const TrialRecord& trial, const TrialResult& result);
  void store();
  void store_folds();
  void print_results(const std::filesystem::path& folder);

  SweepFolder& place_;
  SweepRecord& record_;
  Options options_;
  Console& console_;
  PageWriter page_;
  double seconds_before_;
  Stopwatch began_;
  Clock::time_point store_due_;
  std::set<std::string> told_;  ///< Messages, which many trials may give alike.
  bool warned_unwritten_ = false;
  FoldsOutcome folds_;
  FoldSummaries summaries_;
  bool has_work_;  ///< At the start.
};

}  // namespace gpurun
