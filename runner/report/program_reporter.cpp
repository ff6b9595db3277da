#include "runner/report/program_reporter.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/core/files.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "common/text/lists.h"
#include "common/text/shell_quote.h"
#include "runner/job/stored_job.h"
#include "runner/report/page/page.h"
#include "runner/report/program_events.h"
#include "runner/report/program_header.h"
#include "runner/report/program_summary.h"
#include "runner/runs/job_snapshot.h"
#include "runner/supervise/exit_status.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kProgramSummaryEvery = 5s;
// A program that ends within this time is spared a summary with its workers' pids.
constexpr auto kSummarySoon = 20ms;
// Long enough to import a framework and load some data, and soon enough to save the night.
constexpr auto kUseCheckAfter = 60s;
// Someone may be reading the output in a pager.
constexpr auto kFlushTimeout = 1h;
constexpr std::size_t kFirstOutputBytes = std::size_t{16} * 1024;

}  // namespace

ProgramReporter::ProgramReporter(Run run, CheckedPlan plan, const Seat& seat,
                                 const StoredSummary* earlier, Console& console)
    : run_(std::move(run)),
      plan_(std::move(plan)),
      console_(console),
      output_(STDOUT_FILENO, STDERR_FILENO),
      state_{.seat = seat, .git = Snapshot(run_.job.command.snapshot).git()},
      outputs_(run_.record.program.value_or(ProgramRecord{}), run_.job.command),
      folder_(run_.folder, "the program goes on",
              [this](const Notice& warning) {
                make_way();
                warn(warning);
              }),
      use_check_due_(Clock::now() + kUseCheckAfter) {
  const fs::path folder = folder_.path();
  const std::string name = escape(shown(folder).string());
  if (!run_.quiet) {
    console_.print(describe_program_plan(run_.job, plan_));
    if (std::cmp_greater(seat.nodes, plan_.hosts.size())) {
      console_.print(fmt::format("Node {} of {}: ranks {} to {} of {}\n", seat.first_node,
                                 seat.nodes, seat.first_rank,
                                 seat.first_rank + std::ssize(plan_.workers) - 1, seat.workers));
    }
    console_.print(fmt::format("Run folder: {}\n", name));
  } else if (!plan_.fallbacks.empty()) {
    console_.print(describe_program_devices(plan_));
  }
  for (const Notice& warning : plan_.warnings) console_.warn(warning);
  if (earlier != nullptr && earlier->workers > 0) {  // Otherwise the folder was only reserved.
    state_.restarts = earlier->restarts;
    state_.warnings = earlier->restart_warnings;
    console_.print(fmt::format("Resuming {}: the program starts again in that folder.\n", name));
  }
  write_record(folder, run_.record);
  folder_.prepare(run_.job);
  write_summary();
}

void ProgramReporter::restarting(const ProgramFailure& failure) {
  make_way(1s);
  const Diagnosis& diagnosis = failure.diagnosis;
  warn({.cause = "restarted",
        .message = fmt::format("restart {}, since {}: {}", ++state_.restarts, diagnosis.where,
                               first_line(without_secrets(diagnosis.cause, run_.job))),
        .remedy = diagnosis.remedy});
}

void ProgramReporter::replanned(CheckedPlan plan, const Seat& seat) {
  const CheckedPlan before = std::exchange(plan_, std::move(plan));
  state_.seat = seat;
  state_.workers.clear();
  if (describe_program_devices(plan_) != describe_program_devices(before)) {
    console_.print("Starting again. " + describe_program_devices(plan_, before.fallbacks));
  }
  for (const Notice& warning : plan_.warnings) {
    if (std::ranges::count(before.warnings, warning) == 0) console_.warn(warning);
  }
}

void ProgramReporter::starting(std::int64_t restarts) {
  const int first_rank = state_.seat.first_rank;
  const auto workers = static_cast<int>(plan_.workers.size());
  ending_workers_ = false;
  output_.tag_lines(state_.seat.workers > 1);
  for (int local = 0; local < workers; ++local) {
    for (const Stream stream : {Stream::output, Stream::errors}) {
      const auto prefix = run_.routes.prefix_of(first_rank + local, local, stream);
      if (prefix) output_.set_prefix(first_rank + local, stream, *prefix);
    }
  }
  folder_.try_to([&] { route_files_.begin(folder_.path(), restarts, first_rank, workers); });
}

void ProgramReporter::worker_started(int rank, int pid) {
  state_.workers[rank].pid = pid;
  if (state_.startup_seconds == 0) state_.startup_seconds = run_.began.seconds();
  summary_due_ = std::min(summary_due_, Clock::now() + kSummarySoon);
  output(rank, Stream::output, "");  // Every rank has a log, if only an empty one.
}

void ProgramReporter::worker_ended(int rank, const ExitStatus& status) {
  state_.workers[rank].exit_code = status.shell_code();
  folder_.try_to([&] { route_files_.end(rank); });
  tell_event(rank, status.shell_code());
}

void ProgramReporter::tell_event(std::optional<int> rank, int exit_code) {
  if (!run_.routes.events) return;
  const char* failed = rank && ending_workers_ ? "TERMINATED" : "FAILED";
  make_way();
  console_.print(event_line({.state = exit_code == 0 ? "SUCCEEDED" : failed,
                             .rank = rank,
                             .pid = rank ? state_.workers[*rank].pid : std::nullopt,
                             .exit_code = exit_code,
                             .run_id = run_.routes.run_id,
                             .role = run_.routes.role,
                             .host = plan_.hosts.front().name,
                             .node = state_.seat.first_node,
                             .restarts = state_.restarts,
                             .seconds = run_.began.seconds()}));
}

void ProgramReporter::output(int rank, Stream stream, std::string_view text) {
  folder_.append(fmt::format("logs/rank-{}.log", rank), text);
  if (text.empty()) return;
  folder_.try_to([&] { route_files_.take(rank, stream, text); });
  first_output_ += text.substr(0, kFirstOutputBytes - first_output_.size());
  const bool shown = run_.routes.shows(rank - state_.seat.first_rank, stream);
  last_stream_ = shown ? std::optional(stream) : std::nullopt;
  if (shown) output_.take(rank, stream, text, Clock::now());
}

void ProgramReporter::sampled(const std::vector<GpuSample>& samples) {
  for (const GpuSample& sample : samples) {
    ProgramGpu& gpu = state_.gpus[sample.uuid];
    const bool touched = gpu.touched() == true;
    const auto is_shared = [&](const ProgramHost& host) {
      return std::ranges::any_of(host.gpus, [&](const Gpu& given) {
        return given.uuid == sample.uuid && !given.holders.empty();
      });
    };
    gpu.add(sample, std::ranges::any_of(plan_.devices, is_shared));
    if (!touched && gpu.touched() == true) summary_due_ = Clock::now();
  }
}

void ProgramReporter::stopping(int signal) {
  ending_workers_ = true;
  make_way();
  const int sent = run_.job.recovery.signal != 0 ? run_.job.recovery.signal : signal;
  console_.print(
      fmt::format("{}: the program is sent {}, and has {:g} s to end. Ctrl-C now stops at once.\n",
                  signal_name(signal), signal_name(sent),
                  std::chrono::duration<double>(run_.job.recovery.grace).count()));
}

void ProgramReporter::failing(const Diagnosis& diagnosis) {
  ending_workers_ = true;
  make_way();
  console_.print(fmt::format("{} has failed; the workers are sent SIGTERM.\n", diagnosis.where));
}

void ProgramReporter::tick() {
  const Clock::time_point now = Clock::now();
  console_.flush();
  output_.tick(now);
  output_.flush();
  if (now >= use_check_due_) {
    use_check_due_ = Clock::time_point::max();
    if (const auto warning = check_untouched(plan_, state_.gpus, first_output_, true)) {
      make_way();
      console_.warn(*warning);
    }
  }
  if (now >= summary_due_) folder_.try_to([&] { write_summary(); });
  folder_.tick();
}

void ProgramReporter::make_way(std::chrono::milliseconds patience) {
  output_.make_way();
  output_.flush(patience);
}

void ProgramReporter::warn(const Notice& warning) {
  state_.warnings.push_back(warning);
  console_.warn(warning);
}

void ProgramReporter::write_summary() {
  summary_due_ = Clock::now() + kProgramSummaryEvery;
  state_.total_seconds = run_.began.seconds();
  if (run_.record.program && outputs_.drop_outputs(*run_.record.program)) {
    write_record(folder_.path(), run_.record);
  }
  write_atomically(folder_.path() / "summary.json", program_summary_json(run_.job, plan_, state_));
}

void ProgramReporter::record(ProgramResult ending) {
  // A program that has failed may not have come as far as its GPU.
  if (!ending.failure || ending.signal != 0) {
    if (auto warning = check_untouched(plan_, state_.gpus, first_output_, false)) {
      last_warnings_.push_back(std::move(*warning));
    }
  }
  for (const ProgramHost& host : plan_.devices) {
    for (const Gpu& gpu : host.gpus) {
      if (auto warning = state_.gpus[gpu.uuid].record().check_throttling(gpu)) {
        last_warnings_.push_back(std::move(*warning));
      }
    }
  }
  if (auto warning = check_snapshot_use(run_.job, folder_.path(), *run_.record.program)) {
    last_warnings_.push_back(std::move(*warning));
    folder_.try_to([&] { write_record(folder_.path(), run_.record); });
  }
  state_.warnings.insert(state_.warnings.end(), last_warnings_.begin(), last_warnings_.end());
  if (ending.failure) {
    std::string& cause = ending.failure->diagnosis.cause;
    cause = without_secrets(cause, run_.job);
  }
  state_.ending = std::move(ending);
  folder_.try_to([&] {
    write_summary();
    write_page(folder_.path());
  });
}

int ProgramReporter::conclude() {
  const ProgramResult ending = state_.ending.value_or(ProgramResult{});
  // Whoever has stopped the run will not wait for a reader that is stuck.
  make_way(ending.signal != 0 ? std::chrono::milliseconds(1s) : kFlushTimeout);
  tell_event(std::nullopt, ending.exit_code());
  if (!run_.quiet) console_.print(describe_use(plan_, state_.gpus));
  for (const Notice& warning : last_warnings_) console_.warn(warning);
  if (ending.failure) {
    Diagnosis failure = ending.failure->diagnosis;
    // A lone worker's last lines may stand just above.
    if (state_.seat.workers == 1 && last_stream_ &&
        (last_stream_ == Stream::errors || is_one_place(STDOUT_FILENO, STDERR_FILENO))) {
      failure.cause = without_log(failure.cause);
    }
    console_.complain(failure);
  }

  const std::string logs = (shown(folder_.path()) / "logs").string();
  const std::string time = format_seconds(state_.total_seconds);
  if (ending.exit_code() == 0) {
    if (!run_.quiet) console_.print(fmt::format("Finished in {}. Logs: {}\n", time, logs));
    return 0;
  }
  std::string what = "failed";
  if (ending.signal != 0) {
    what = "was stopped by " + signal_name(ending.signal);
  } else if (ending.failure && ending.failure->rank) {
    what += fmt::format(" in rank {}", *ending.failure->rank);
  }
  console_.print(fmt::format("The run {} after {}. Logs: {}\n", what, time, logs));
  if (!run_.command.empty()) {
    console_.print(fmt::format("To resume: {} --output {}\n", run_.command,
                               shell_quote(shown(folder_.path()).string())));
  }
  return ending.exit_code();
}

}  // namespace gpurun
