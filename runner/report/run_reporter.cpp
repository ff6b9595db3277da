#include "runner/report/run_reporter.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <utility>

#include "common/core/files.h"
#include "common/text/error_text.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/devices/system_file.h"
#include "runner/job/stored_job.h"
#include "runner/runs/run_files.h"
#include "runner/runs/stop_request.h"

namespace gpurun {
namespace {

constexpr std::chrono::seconds kSummaryEvery{5};
/// A long queue changes all the time.
constexpr std::chrono::seconds kWaitingNewsEvery{10};

}  // namespace

void open_logs(const Job& job, const std::filesystem::path& folder, Console& console) {
  const std::filesystem::path logs = folder / "logs";
  if (::mkdir(logs.c_str(), 0777) != 0 && errno != EEXIST) throw_errno(logs.string(), "create it");
  close_logs(job, logs);
  console.keep_log(folder / run_files::kLog);
}

RunReporter::RunReporter(Run run)
    : run_(std::move(run)), earlier_summary_(read_file_or_empty(folder() / run_files::kSummary)) {}

void RunReporter::waiting(const std::string& text) {
  const double since = std::exchange(waiting_, {}).seconds();
  const std::string before = std::exchange(state_.waiting_for, text);
  if (!before.empty()) state_.waited += since;
  if (text != before) try_to([&] { write_summary(); });
  if (text.empty()) {
    console().print(fmt::format("Waited {} for GPUs.\n", format_seconds(state_.waited)));
  } else if (before.empty() || (text != told_waiting_for_ && Clock::now() >= waiting_news_due_)) {
    told_waiting_for_ = text;
    waiting_news_due_ = Clock::now() + kWaitingNewsEvery;
    console().print(fmt::format("Waiting for {}.\n", text));
    if (!before.empty()) return;
    console().print(fmt::format("  `gpurun stop {}` ends the wait, and resources.wait limits it.\n",
                                shell_quote(display_path(folder()).string())));
  }
}

void RunReporter::rejoining(const std::string& news) {
  console().show_status("");
  end_lines();
  state_.warnings.push_back({.cause = "rejoined", .message = news});
  console().print(fmt::format("{}, and rejoins the run.\n", news));
}

double RunReporter::seconds() const { return run_.began.seconds() - state_.waited; }

void RunReporter::print_header(const Plan& plan, const std::string& description,
                               const std::string& devices) {
  earlier_summary_.reset();
  if (!is_quiet()) {
    console().print(fmt::format("{}Run folder: {}\n", description, folder_name()));
  } else if (!plan.fallbacks.empty()) {
    console().print(devices);
  }
  warn_of_new(plan, {});
}

void RunReporter::warn(const Notice& warning) {
  end_lines();
  state_.warnings.push_back(warning);
  console().warn(warning);
}

void RunReporter::warn_of_new(const Plan& plan, const Plan& before) {
  for (const Notice& warning : plan.warnings) {
    if (std::ranges::count(before.warnings, warning) == 0) console().warn(warning);
  }
}

void RunReporter::carry_on(const StoredSummary& earlier) {
  state_.restarts = earlier.restarts;
  state_.warnings = earlier.restart_warnings;
}

void RunReporter::count_restart(const std::string& origin, const Diagnosis& failure) {
  // The end of the log that may follow the first line is in the run folder too.
  warn({.cause = "restarted",
        .message = fmt::format("restart {}, {}since {}: {}", ++state_.restarts, origin,
                               failure.where, first_line(failure.cause)),
        .remedy = failure.remedy});
  console().flush();
}

void RunReporter::tick() {
  console().flush();
  if (Clock::now() >= summary_due_) try_to([&] { write_summary(); });
  if (Clock::now() >= stop_check_due_) {
    stop_check_due_ = Clock::now() + kHeartbeatInterval;
    if (take_stop_request(folder())) ::kill(::getpid(), SIGTERM);
  }
  try_to([&] { page_.tick(folder()); });
  if (run_.on_tick) run_.on_tick();
}

void RunReporter::write_summary() {
  summary_due_ = Clock::now() + kSummaryEvery;
  state_.time.total = seconds();
  write_atomically(
      folder() / run_files::kSummary,
      earlier_summary_ ? summary_before_start(summary(), *earlier_summary_) : summary());
}

void RunReporter::write_summary_within(Clock::duration delay) {
  summary_due_ = std::min(summary_due_, Clock::now() + delay);
}

void RunReporter::store_job(const Job& job) const {
  for (const StoredFile& file : job_to_store(job).files(folder() / "job.yaml")) {
    write_atomically(file.path, file.text, file.readers);
  }
}

void RunReporter::try_to(const std::function<void()>& write) {
  try {
    write();
  } catch (const Error& error) {
    if (!std::exchange(warns_of_writes_, false)) return;
    const Diagnosis& failure = error.diagnoses().front();
    warn({.cause = "write_failed",
          .message = fmt::format("{}; {} goes on", with_place(failure),
                                 run_.job.is_command() ? "the program" : "training"),
          .remedy = failure.remedy});
  }
}

void RunReporter::append(const std::string& name, std::string_view text) {
  try_to([&] { growing_.try_emplace(name, folder() / name).first->second.append(text); });
}

void RunReporter::replace(const std::string& name, std::string_view text) {
  growing_.erase(name);
  try_to([&] { write_atomically(folder() / name, text); });
}

void RunReporter::log(int rank, std::string_view text) {
  append(rank == kNoRank ? "logs/launcher.log" : fmt::format("logs/rank-{}.log", rank), text);
}

std::string RunReporter::folder_name() const { return escape(display_path(folder()).string()); }

std::string RunReporter::resume_command() const {
  return run_.invocation + " --output " + shell_quote(display_path(folder()).string());
}

}  // namespace gpurun
