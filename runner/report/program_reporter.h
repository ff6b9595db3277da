#pragma once

#include <chrono>
#include <string>

#include "common/core/stopwatch.h"
#include "runner/job/open_folder.h"
#include "runner/report/console.h"
#include "runner/report/live_folder.h"
#include "runner/report/program_output.h"
#include "runner/report/program_routes.h"
#include "runner/report/program_summary.h"
#include "runner/runs/run_record.h"
#include "runner/runs/stored_summary.h"

namespace gpurun {

/// Turns the events of a user's own program into its run folder's files and the lines on the
/// screen.
class ProgramReporter final : public ProgramListener {
 public:
  struct Run {
    const Job& job;  ///< It must outlive the reporter.
    OpenFolder folder;
    RunRecord record;
    Stopwatch began;      ///< Since the command was given.
    std::string command;  ///< That takes the run up again; empty for the same as before.
    bool quiet = false;
    Routes routes;
  };

  /// Prints the plan, and writes the folder's first files.
  ProgramReporter(Run run, CheckedPlan plan, const Seat& seat, const StoredSummary* earlier,
                  Console& console);

  /// The last attempt has failed, and another will follow.
  void warn(const Notice& warning);
  void restarting(const ProgramFailure& failure);
  /// That attempt's plan. Prints what has changed.
  void replanned(CheckedPlan plan, const Seat& seat);

  /// Before each attempt. `restarts` is what its workers are told.
  void starting(std::int64_t restarts);

  void launched() override {}
  void worker_started(int rank, int pid) override;
  void worker_ended(int rank, const ExitStatus& status) override;
  void output(int rank, Stream stream, std::string_view text) override;
  void sampled(const std::vector<GpuSample>& samples) override;
  void stopping(int signal) override;
  void failing(const Diagnosis& diagnosis) override;
  void tick() override;
  [[nodiscard]] bool is_behind() const override { return output_.is_behind(); }
  void watch(std::vector<pollfd>& watched) const override { output_.watch(watched); }

  /// Writes the last summary.
  void record(ProgramResult ending);
  /// After that: waits for the readers of the output, and says how the run ended. Returns the exit
  /// code.
  [[nodiscard]] int conclude();

 private:
  using Clock = std::chrono::steady_clock;

  void make_way(std::chrono::milliseconds patience = {});
  void write_summary();
  void tell_event(std::optional<int> rank, int exit_code);

  Run run_;
  CheckedPlan plan_;
  Console& console_;
  ProgramOutput output_;
  RouteFiles route_files_{run_.routes};
  ProgramState state_;
  OutputWatch outputs_;
  LiveFolder folder_;
  std::string first_output_;           ///< Of all workers together.
  std::optional<Stream> last_stream_;  ///< None if the last output was not shown.
  bool ending_workers_ = false;        ///< They have been told to stop.
  std::vector<Notice> last_warnings_;
  Clock::time_point summary_due_;
  Clock::time_point use_check_due_;
};

}  // namespace gpurun
