#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/report/command_output.h"
#include "runner/report/output_redirects.h"
#include "runner/report/run_reporter.h"
#include "runner/runs/run_record.h"

namespace gpurun {

/// Reports a run of a `command`: its output, its workers' exit codes and its use of the GPUs.
class CommandReporter final : public RunReporter {
 public:
  /// Writes the folder's first files.
  CommandReporter(Run run, RunRecord record, OutputRedirects redirects, CommandPlan plan,
                  const NodeRanks& ranks, const StoredSummary* earlier);

  /// In place of the plan that the run was expected to have, while it waited.
  void planned(CommandPlan plan, const NodeRanks& ranks);
  void print_plan() override;
  void restarting(const Diagnosis& failure) override;
  /// The next attempt's plan. Prints what has changed.
  void replanned(CommandPlan plan, const NodeRanks& ranks);
  /// Before each attempt. `restarts` is what its workers are told.
  void starting(std::int64_t restarts);

  void worker_started(int rank, int pid) override;
  void worker_ended(int rank, const ExitStatus& status) override;
  void output(int rank, Stream stream, std::string_view text) override;
  void sampled(const std::vector<GpuSample>& samples) override;
  void stopping(int signal) override;
  void failing(const Diagnosis& diagnosis) override;
  void regrouping(const std::string& reason) override;
  void tick() override;
  [[nodiscard]] bool is_behind() const override { return output_.is_behind(); }
  void watch(std::vector<pollfd>& watched) const override { output_.watch(watched); }

  void record(AttemptResult result) override;
  [[nodiscard]] int print_footer() override;

 private:
  [[nodiscard]] std::string summary() const override {
    return command_summary_json(run_.job, plan_, state_);
  }
  void write_summary() override;
  void end_lines() override;
  void print_end_event(std::optional<int> rank, int exit_code);

  RunRecord record_;
  OutputRedirects redirects_;
  CommandPlan plan_;
  CommandOutput output_;
  RedirectFiles redirect_files_{redirects_};
  OutputWatch outputs_;
  bool has_earlier_workers_;
  std::string first_output_;           ///< Of all workers together.
  std::optional<Stream> last_stream_;  ///< None if the last output was not shown.
  bool ending_workers_ = false;        ///< They have been told to stop.
  bool restarting_ = false;
  std::vector<Notice> last_warnings_;  ///< To be shown after all output.
  Clock::time_point use_check_due_ = Clock::time_point::max();
};

}  // namespace gpurun
