#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "common/core/clocks.h"
#include "runner/job/job.h"
#include "runner/job/run_folder.h"
#include "runner/report/console.h"
#include "runner/report/log_file.h"
#include "runner/report/page/page.h"
#include "runner/report/summary.h"
#include "runner/runs/stored_summary.h"
#include "runner/supervise/attempt.h"

namespace gpurun {

enum class Verbosity { quiet, normal, verbose };

/// Makes the folder's `logs/`, and has the console keep its log there. Throws if it cannot.
void open_logs(const Job& job, const std::filesystem::path& folder, Console& console);

/// Turns a run's events into its folder's files and the lines on the screen. This is what does not
/// depend on the kind of job. A file that cannot be written does not end a run that is under way,
/// whose result may still be saved; the first such failure is a warning.
class RunReporter : public AttemptListener {
 public:
  /// What it reports on. The job and the console must outlive the reporter.
  struct Run {
    const Job& job;
    Console& console;
    FolderHandle folder;
    Stopwatch began;         ///< Since gpurun started.
    std::string invocation;  ///< As in `RunRequest`.
    Verbosity verbosity = Verbosity::normal;
    std::function<void()> on_tick;
  };

  void warn(const Notice& warning);
  /// Prints the plan that the first attempt has.
  virtual void print_plan() = 0;
  /// The run waits for GPUs, as `GpuReservation::waiting_for` says; or, with no text, no longer.
  void waiting(const std::string& text);
  /// The workers have stopped, and others will go on, since a host or GPU has come back.
  void rejoining(const std::string& news);
  /// The last attempt has failed, and another will follow.
  virtual void restarting(const Diagnosis& failure) = 0;
  /// Keeps the summary and the page current, and turns a request of `gpurun stop` into SIGTERM.
  void tick() override;

  /// Writes the last summary and page.
  virtual void record(AttemptResult result) = 0;
  /// After that: says how the run ended, which may wait for a reader. Returns the exit code.
  [[nodiscard]] virtual int print_footer() = 0;

 protected:
  using Clock = std::chrono::steady_clock;

  explicit RunReporter(Run run);

  [[nodiscard]] virtual std::string summary() const = 0;
  virtual void write_summary();
  /// Before a warning, for a subclass that leaves lines unfinished on the screen.
  virtual void end_lines() {}

  /// `devices` stands for the whole `description` in a quiet run, if there are fallbacks.
  void print_header(const Plan& plan, const std::string& description, const std::string& devices);
  void warn_of_new(const Plan& plan, const Plan& before);
  /// The folder holds an earlier gpurun's run.
  void carry_on(const StoredSummary& earlier);
  /// `origin` is empty, or as in "from step 200, ".
  void count_restart(const std::string& origin, const Diagnosis& failure);
  void write_summary_within(Clock::duration delay);

  /// Writes `job.yaml`, or throws.
  void store_job(const Job& job) const;
  /// Since gpurun started, less the time that it has waited for GPUs.
  [[nodiscard]] double seconds() const;
  void try_to(const std::function<void()>& write);
  /// Adds to a file that grows, such as a log.
  void append(const std::string& name, std::string_view text);
  /// Gives such a file a new start.
  void replace(const std::string& name, std::string_view text);
  void log(int rank, std::string_view text);

  [[nodiscard]] std::filesystem::path folder() const { return run_.folder.path(); }
  [[nodiscard]] std::string folder_name() const;
  [[nodiscard]] std::string resume_command() const;
  [[nodiscard]] bool is_quiet() const { return run_.verbosity == Verbosity::quiet; }
  [[nodiscard]] Console& console() const { return run_.console; }

  Run run_;
  RunState state_;
  bool warns_of_writes_ = true;

 private:
  std::map<std::string, LogFile> growing_;
  PageWriter page_;
  std::optional<std::string> earlier_summary_;  ///< Until the plan is printed.
  Stopwatch waiting_;                           ///< Since `state_.waited` was brought up to date.
  std::string told_waiting_for_;
  Clock::time_point waiting_news_due_;
  Clock::time_point summary_due_;
  Clock::time_point stop_check_due_;
};

}  // namespace gpurun
