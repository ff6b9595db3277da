#include "runner/report/command_reporter.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/core/json.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/job/stored_job.h"
#include "runner/report/device_tables.h"
#include "runner/report/page/page.h"
#include "runner/report/run_footer.h"
#include "runner/report/run_header.h"
#include "runner/runs/code_snapshot.h"
#include "runner/runs/json_text.h"
#include "runner/supervise/exit_text.h"

namespace gpurun {
namespace {

using namespace std::chrono_literals;

// A program that ends within this time is spared a summary with its workers' pids.
constexpr auto kSummarySoon = 20ms;
// Long enough to import a framework and load some data, and soon enough to save the night.
constexpr auto kUseCheckAfter = 60s;
// Someone may be reading the output in a pager.
constexpr auto kFlushTimeout = 1h;
constexpr std::size_t kFirstOutputBytes = std::size_t{16} * 1024;

}  // namespace

CommandReporter::CommandReporter(Run run, RunRecord record, OutputRedirects redirects,
                                 CommandPlan plan, const NodeRanks& ranks,
                                 const StoredSummary* earlier)
    : RunReporter(std::move(run)),
      record_(std::move(record)),
      redirects_(std::move(redirects)),
      plan_(std::move(plan)),
      output_(STDOUT_FILENO, STDERR_FILENO, [this](std::string_view text) { console().log(text); }),
      outputs_(record_.program.value_or(CommandRecord{}), run_.job.command),
      has_earlier_workers_(earlier != nullptr && earlier->workers > 0) {
  state_.ranks = ranks;
  state_.git = Snapshot(run_.job.command.snapshot).git();
  // Otherwise the folder was only reserved.
  if (has_earlier_workers_) carry_on(*earlier);
  write_record(folder(), record_);
  store_job(run_.job);
}

void CommandReporter::planned(CommandPlan plan, const NodeRanks& ranks) {
  plan_ = std::move(plan);
  state_.ranks = ranks;
  store_job(run_.job);  // A trial now knows its GPUs.
}

void CommandReporter::print_plan() {
  const NodeRanks& ranks = state_.ranks;
  std::string description = describe_command_plan(run_.job, plan_);
  if (std::cmp_greater(ranks.nodes, plan_.hosts.size())) {
    description += fmt::format("Node {} of {}: ranks {} to {} of {}\n", ranks.first_node,
                               ranks.nodes, ranks.first_rank,
                               ranks.first_rank + std::ssize(plan_.workers) - 1, ranks.workers);
  }
  print_header(plan_, description, describe_command_devices(plan_));
  if (has_earlier_workers_) {
    console().print(
        fmt::format("Resuming {}: the program starts again in that folder.\n", folder_name()));
  }
  use_check_due_ = Clock::now() + kUseCheckAfter;
  write_summary();
}

void CommandReporter::restarting(const Diagnosis& failure) {
  restarting_ = true;
  end_lines();
  output_.flush(1s);
  Diagnosis masked = failure;
  masked.cause = without_secrets(failure.cause, run_.job);
  count_restart("", masked);
}

void CommandReporter::replanned(CommandPlan plan, const NodeRanks& ranks) {
  const CommandPlan before = std::exchange(plan_, std::move(plan));
  state_.ranks = ranks;
  state_.pids.clear();
  state_.exit_codes.clear();
  if (describe_command_devices(plan_) != describe_command_devices(before)) {
    console().print("Starting again. " + describe_command_devices(plan_, before.fallbacks));
  }
  warn_of_new(plan_, before);
}

void CommandReporter::starting(std::int64_t restarts) {
  const int first_rank = state_.ranks.first_rank;
  const auto workers = static_cast<int>(plan_.workers.size());
  ending_workers_ = restarting_ = false;
  output_.tag_lines(state_.ranks.workers > 1);
  for (int local = 0; local < workers; ++local) {
    for (const Stream stream : {Stream::output, Stream::errors}) {
      const auto prefix = redirects_.prefix_of(first_rank + local, local, stream);
      if (prefix) output_.set_prefix(first_rank + local, stream, *prefix);
    }
  }
  try_to([&] { redirect_files_.begin(folder(), restarts, first_rank, workers); });
}

void CommandReporter::worker_started(int rank, int pid) {
  state_.pids[rank] = pid;
  if (state_.time.startup == 0) state_.time.startup = seconds();
  write_summary_within(kSummarySoon);
  log(rank, "");  // Every rank has a log, if only an empty one.
}

void CommandReporter::worker_ended(int rank, const ExitStatus& status) {
  state_.exit_codes[rank] = status.shell_code();
  try_to([&] { redirect_files_.end(rank); });
  print_end_event(rank, status.shell_code());
}

/// A line of JSON, with the keys of the events that torchrun gives its --event-log-handler. With no
/// rank, it is the end of the whole node's work.
void CommandReporter::print_end_event(std::optional<int> rank, int exit_code) {
  if (!redirects_.events) return;
  const char* failed = rank && ending_workers_ ? "TERMINATED" : "FAILED";
  const std::string state = exit_code == 0 ? "SUCCEEDED" : failed;
  const bool has_pid = rank && state_.pids.contains(*rank);
  const Json metadata = {{"run_id", redirects_.run_id},
                         {"global_rank", or_null(rank)},
                         {"group_rank", state_.ranks.first_node},
                         {"worker_id", has_pid ? Json(std::to_string(state_.pids[*rank])) : Json()},
                         {"role", redirects_.role},
                         {"hostname", plan_.hosts.front().name},
                         {"state", state},
                         {"exit_code", exit_code},
                         {"total_run_time", static_cast<std::int64_t>(seconds())},
                         {"agent_restarts", state_.restarts}};
  const Json event = {{"name", "torchelastic.worker.status." + state},
                      {"source", rank ? "WORKER" : "AGENT"},
                      {"metadata", metadata}};
  end_lines();
  console().print(event.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n');
}

void CommandReporter::output(int rank, Stream stream, std::string_view text) {
  log(rank, text);
  try_to([&] { redirect_files_.take(rank, stream, text); });
  first_output_ += text.substr(0, kFirstOutputBytes - first_output_.size());
  const bool shown = redirects_.shows(rank - state_.ranks.first_rank, stream);
  last_stream_ = shown ? std::optional(stream) : std::nullopt;
  if (shown) output_.take(rank, stream, text, Clock::now());
}

void CommandReporter::sampled(const std::vector<GpuSample>& samples) {
  for (const GpuSample& sample : samples) {
    GpuUsage& gpu = state_.gpus[sample.uuid];
    const bool touched = gpu.touched() == true;
    const auto is_shared = [&](const auto& given) {
      return given.second.uuid == sample.uuid && !given.second.holders.empty();
    };
    gpu.add_of_command(sample, std::ranges::any_of(plan_.given_gpus(), is_shared));
    if (!touched && gpu.touched() == true) write_summary_within({});
  }
}

void CommandReporter::stopping(int signal) {
  ending_workers_ = true;
  end_lines();
  const int sent = run_.job.recovery.signal != 0 ? run_.job.recovery.signal : signal;
  console().print(
      fmt::format("{}: the program is sent {}, and has {:g} s to end. Ctrl-C now stops at once.\n",
                  signal_name(signal), signal_name(sent),
                  std::chrono::duration<double>(run_.job.recovery.grace).count()));
}

void CommandReporter::failing(const Diagnosis& diagnosis) {
  ending_workers_ = true;
  end_lines();
  console().print(fmt::format("{} has failed; the workers are sent SIGTERM.\n", diagnosis.where));
}

void CommandReporter::regrouping(const std::string& reason) {
  ending_workers_ = true;
  end_lines();
  console().print(escape(reason) + "; the workers are stopped, to start again with new ranks.\n");
}

void CommandReporter::tick() {
  const Clock::time_point now = Clock::now();
  console().flush();
  output_.tick(now);
  output_.flush();
  if (now >= use_check_due_) {
    use_check_due_ = Clock::time_point::max();
    if (const auto warning = check_untouched(plan_, state_.gpus, first_output_, true)) {
      end_lines();
      console().warn(*warning);
    }
  }
  RunReporter::tick();
}

void CommandReporter::end_lines() {
  output_.end_lines();
  output_.flush();
}

void CommandReporter::write_summary() {
  if (record_.program && outputs_.drop_outputs(*record_.program)) write_record(folder(), record_);
  RunReporter::write_summary();
}

void CommandReporter::record(AttemptResult result) {
  // A signal that stops a restart is not about the failure before it, which has been told.
  if (restarting_ && result.signal != 0) result.failure.clear();
  const auto warn_later = [&](const std::optional<Notice>& warning) {
    if (warning) last_warnings_.push_back(*warning);
    return warning.has_value();
  };
  // A program that has failed may not have come as far as its GPU.
  if (!state_.pids.empty() && (result.failure.empty() || result.signal != 0)) {
    warn_later(check_untouched(plan_, state_.gpus, first_output_, false));
  }
  for (const auto& [host, gpu] : plan_.given_gpus()) {
    warn_later(usage_of(gpu, state_.gpus).check_throttling(gpu));
  }
  if (!state_.pids.empty() &&
      warn_later(check_snapshot_use(run_.job, folder(), *record_.program))) {
    try_to([&] { write_record(folder(), record_); });
  }
  state_.warnings.insert(state_.warnings.end(), last_warnings_.begin(), last_warnings_.end());
  for (Diagnosis& failure : result.failure) {
    failure.cause = without_secrets(failure.cause, run_.job);
  }
  state_.ended = true;
  state_.result = std::move(result);
  try_to([&] {
    write_summary();
    write_page(folder());
  });
}

int CommandReporter::print_footer() {
  const AttemptResult& result = state_.result;
  end_lines();
  // Whoever has stopped the run will not wait for a reader that is stuck.
  output_.flush(result.signal != 0 ? std::chrono::milliseconds(1s) : kFlushTimeout);
  print_end_event(std::nullopt, result.exit_code());
  if (!is_quiet() && !state_.pids.empty()) console().print(describe_use(plan_, state_.gpus));
  for (const Notice& warning : last_warnings_) console().warn(warning);
  if (state_.pids.empty()) {
    for (const Diagnosis& refusal : result.failure) console().complain(refusal);
  } else if (!result.failure.empty()) {
    Diagnosis failure = result.failure.front();
    // A lone worker's last lines may stand just above.
    if (state_.ranks.workers == 1 && last_stream_ &&
        (last_stream_ == Stream::errors || is_same_file(STDOUT_FILENO, STDERR_FILENO))) {
      failure.cause = without_log(failure.cause);
    }
    console().complain(failure);
  }
  const std::string logs = (display_path(folder()) / "logs").string();
  const std::string time = format_seconds(state_.time.total);
  if (result.exit_code() == 0) {
    if (!is_quiet()) console().print(fmt::format("Finished in {}. Logs: {}\n", time, logs));
    return 0;
  }
  console().print(
      fmt::format("The run {} after {}. Logs: {}\n", describe_failure(result), time, logs));
  if (!run_.invocation.empty()) console().print("To resume: " + resume_command() + '\n');
  return result.exit_code();
}

}  // namespace gpurun
