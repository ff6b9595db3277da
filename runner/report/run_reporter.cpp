#include "runner/report/run_reporter.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/core/files.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "common/text/lists.h"
#include "common/text/shell_quote.h"
#include "runner/report/devices.h"
#include "runner/report/page/page.h"
#include "runner/report/profile.h"
#include "runner/report/result_checks.h"
#include "runner/report/run_footer.h"
#include "runner/report/run_header.h"
#include "runner/supervise/exit_status.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kSummaryEvery{5};
// Long enough for a terminal or a pipe that is being read, so that lines keep their order.
constexpr std::chrono::seconds kOrderPatience{1};

}  // namespace

RunReporter::RunReporter(Run run, Plan plan, Console& console, Verbosity verbosity)
    : run_(std::move(run)),
      plan_(std::move(plan)),
      console_(console),
      verbosity_(verbosity),
      view_(console, run_.setup, verbosity == Verbosity::verbose),
      folder_(run_.folder, "training goes on", [this](const Notice& warning) { warn(warning); }) {
  state_.pids.resize(plan_.workers.size());
  if (verbosity_ != Verbosity::quiet) {
    console_.print(describe_plan(run_.setup, plan_));
    console_.print(fmt::format("Run folder: {}\n", escape(shown(folder_.path()).string())));
  } else if (!plan_.fallbacks.empty()) {
    console_.print(describe_devices(plan_));
  }
  for (const Notice& warning : plan_.warnings) console_.warn(warning);
}

void RunReporter::resuming(const StoredSummary& earlier, const std::vector<Notice>& warnings,
                           const StoredCheckpoint& start) {
  state_.restarts = earlier.restarts;
  state_.warnings = earlier.restart_warnings;
  state_.progress.step = start.state.progress.step;
  state_.earlier_groups = start.totals;
  // Either may be the last that a killed command wrote.
  state_.earlier_commands = {std::max(earlier.total_seconds, start.wall_time.total),
                             std::max(earlier.startup_seconds, start.wall_time.startup)};
  for (const Notice& warning : warnings) warn(warning);
  const std::string name = escape(shown(folder_.path()).string());
  if (state_.progress.step > 0) {
    console_.print(fmt::format("Resuming {} from step {} of {}.\n", name,
                               format_count(state_.progress.step),
                               format_count(run_.setup.total_steps)));
  } else if (earlier.workers > 0) {  // Otherwise the folder was only reserved.
    console_.print(fmt::format("Resuming {} from its start, since it has no checkpoint.\n", name));
  }
  write_summary();
}

void RunReporter::begin_at(const StoredCheckpoint& start) {
  state_.progress = start.state.progress;
  state_.earlier_groups = start.totals;
  view_.begin_at(state_.progress);
  const std::vector<Measurement> history = read_history(start.history);
  // The checkpoint's lines replace the file's, which may go beyond it or have a gap.
  std::string lines;
  for (const Measurement& measurement : history) lines += metrics_line(measurement);
  folder_.replace("metrics.jsonl", lines);
  folder_.try_to([&] { events_.begin(folder_.path(), history); });
}

void RunReporter::restarting(const Diagnosis& failure) {
  console_.show_status("");
  ++state_.restarts;
  // The end of the log that may follow is in the run folder too.
  const std::string cause = first_line(failure.cause);
  warn({.cause = "restarted",
        .message = fmt::format("restart {}, from step {}, since {}: {}", state_.restarts,
                               format_count(run_.checkpoints.written_step()), failure.where, cause),
        .remedy = failure.remedy});
  console_.flush();
}

void RunReporter::replanned(Plan plan) {
  const Plan before = std::exchange(plan_, std::move(plan));
  // The new workers will say their own fallbacks again, if those still hold.
  state_ = {.pids = std::vector<std::optional<int>>(plan_.workers.size()),
            .warnings = std::move(state_.warnings),
            .restarts = state_.restarts,
            .earlier_commands = state_.earlier_commands,
            .command = state_.command};
  console_.print("Starting again. " + describe_devices(plan_, before.fallbacks));
  if (verbosity_ != Verbosity::quiet) {
    if (describe_workers(plan_) != describe_workers(before))
      console_.print(describe_workers(plan_));
    console_.print(describe_notices(plan_.notices, before.notices));
  }
  for (const Notice& warning : plan_.warnings) {
    if (std::ranges::count(before.warnings, warning) == 0) console_.warn(warning);
  }
}

void RunReporter::launched() {
  Job resolved = run_.job;
  resolved.experiment = planned_experiment(run_.setup, plan_);
  const auto write = [&] {
    folder_.prepare(resolved);
    write_summary();
  };
  // A first start has no work to lose, and should not begin what it cannot keep.
  if (std::exchange(has_launched_, true)) {
    folder_.try_to(write);
  } else {
    write();
  }
}

void RunReporter::worker_started(int rank, int pid) {
  state_.pids.at(static_cast<std::size_t>(rank)) = pid;
  summary_due_ = Clock::now();
}

void RunReporter::training_started() {
  training_ = {};
  if (state_.command.startup == 0) state_.command.startup = run_.began.seconds();
}

void RunReporter::progressed(const Progress& progress) {
  // The first steps go into the summary at once, so that a watcher knows that training has begun.
  if (state_.progress.step == view_.origin().step) summary_due_ = Clock::now();
  state_.progress = progress;
  if (verbosity_ == Verbosity::quiet) return;
  view_.progressed(progress, training_.seconds(), describe_samples(plan_, state_.gpus));
}

void RunReporter::measured(const std::vector<Measurement>& measurements) {
  std::string lines;
  for (const Measurement& measurement : measurements) {
    lines += metrics_line(measurement);
    if (verbosity_ != Verbosity::quiet) view_.measured(measurement, training_.seconds());
  }
  folder_.append("metrics.jsonl", lines);
  folder_.try_to([&] { events_.add(measurements); });
}

void RunReporter::saved(CheckpointEnd end) {
  state_.command.total = run_.began.seconds();
  RunTotals totals = state_.earlier_groups.plus(plan_, end.efforts);
  run_.checkpoints.commit(std::move(end), std::move(totals), state_.wall_time());
}

void RunReporter::fell_back(const Notice& notice) {
  if (std::ranges::count(state_.fallbacks, notice) > 0) return;
  state_.fallbacks.push_back(notice);
  console_.announce(notice);
  summary_due_ = Clock::now();
}

void RunReporter::sampled(const std::vector<GpuSample>& samples) {
  for (const GpuSample& sample : samples)
    state_.gpus[sample.uuid].add(sample, state_.progress.step > view_.origin().step);
}

void RunReporter::output(int rank, std::string_view text) {
  folder_.append(rank == kNoRank ? "logs/launcher.log" : fmt::format("logs/rank-{}.log", rank),
                 text);
  if (verbosity_ == Verbosity::verbose) echo(rank, text);
}

void RunReporter::echo(int rank, std::string_view text) {
  const std::string tag = rank == kNoRank ? "launcher" : fmt::format("rank {}", rank);
  std::string& line = unfinished_lines_[rank];
  for (const char character : text) {
    line += character;
    if (character == '\n') console_.print(fmt::format("[{}] {}", tag, std::exchange(line, {})));
  }
}

void RunReporter::stopping(int signal) {
  console_.print(fmt::format("{}: stopping, and saving a checkpoint. Ctrl-C now stops at once.\n",
                             signal_name(signal)));
}

void RunReporter::tick() {
  warn_unsaved();
  console_.flush();
  if (Clock::now() >= summary_due_) folder_.try_to([&] { write_summary(); });
  folder_.tick();
}

void RunReporter::warn(const Notice& warning) {
  state_.warnings.push_back(warning);
  console_.warn(warning);
}

void RunReporter::warn_unsaved() {
  const std::vector<Diagnosis> failures = run_.checkpoints.take_failures();
  if (failures.empty() || std::exchange(warned_unsaved_, true)) return;
  const Diagnosis& failure = failures.front();
  warn({.cause = "checkpoint_failed",
        .message = fmt::format("{}: {}; earlier checkpoints are kept, and each later one is tried",
                               failure.where, failure.cause),
        .remedy = failure.remedy});
}

void RunReporter::write_summary() {
  summary_due_ = Clock::now() + kSummaryEvery;
  state_.command.total = run_.began.seconds();
  write_atomically(folder_.path() / "summary.json", summary_json(run_.setup, plan_, state_));
}

void RunReporter::write_profile() {
  constexpr std::size_t kShown = 10;
  const fs::path table = folder_.path() / "profile.txt";
  const fs::path trace = folder_.path() / "trace.json";
  console_.print(profile_table(state_.outcomes.front().profile, kShown));
  folder_.try_to([&] {
    write_atomically(table, profile_text(plan_, state_.outcomes));
    write_atomically(trace, profile_trace(plan_, state_.outcomes));
    console_.print(fmt::format("Profile: {}\nTrace, for Perfetto or chrome://tracing: {}\n",
                               escape(shown(table).string()), escape(shown(trace).string())));
  });
}

/// Warns of what the figures of an orderly end show.
void RunReporter::review(const std::vector<Outcome>& outcomes) {
  const Outcome& outcome = outcomes.front();
  if (const auto& scores = outcome.test ? outcome.test : outcome.validation) {
    if (const std::optional<Notice> warning = check_predictions(*scores, run_.setup.notices))
      warn(*warning);
  }
  for (std::size_t rank = 0; rank < outcomes.size(); ++rank) {
    const std::optional<Notice> warning =
        check_memory(plan_.workers[rank].planned_bytes, outcomes[rank].peak_bytes);
    if (!warning) continue;
    warn(*warning);
    break;
  }
  for (const Gpu& gpu : plan_.gpus()) {
    if (const auto warning = state_.gpus[gpu.uuid].check_throttling(gpu)) warn(*warning);
  }
}

int RunReporter::conclude(AttemptResult ending) {
  console_.show_status("");
  state_.outcomes = std::move(ending.outcomes);
  // A disk that refuses one file may take the next, and the user must hear of every refusal.
  const auto insist = [&](const auto& write) {
    try {
      write();
    } catch (const Error& error) {
      ending.failure.push_back(error.diagnoses().front());
      ending.signal = 0;
    }
  };
  const bool has_model = !state_.outcomes.empty();
  if (has_model) {
    const Outcome& outcome = state_.outcomes.front();
    review(state_.outcomes);
    if (const std::string sample = sample_json(outcome); !sample.empty()) {
      folder_.replace("sample.json", sample);
    }
    if (!outcome.profile.empty()) write_profile();
  }
  warn_unsaved();
  if (const auto failure = run_.checkpoints.model_failure(); failure && has_model) {
    insist([&] { throw Error(*failure); });
  }
  if (ending.signal != 0) {
    state_.status = RunState::Status::stopped;
  } else if (ending.failure.empty()) {
    state_.status = RunState::Status::finished;
  } else {
    state_.status = RunState::Status::failed;
    state_.error = ending.failure.front();
  }
  insist([&] { write_summary(); });
  // Beside the errors of a full disk, one more warning would only be noise.
  if (!ending.failure.empty()) folder_.fall_silent();
  folder_.try_to([&] { write_page(folder_.path()); });
  print_ending(ending);
  return ending.exit_code();
}

void RunReporter::print_ending(const AttemptResult& ending) {
  const fs::path folder = shown(folder_.path());
  if (ending.failure.empty()) {
    if (verbosity_ != Verbosity::quiet) console_.print(describe_ending(plan_, state_));
    console_.flush(kOrderPatience);
    print_result(describe_results(plan_, state_, folder));
    if (ending.signal == 0) return;
  }
  for (const Diagnosis& diagnosis : ending.failure) console_.complain(diagnosis);
  const std::int64_t step =
      state_.outcomes.empty() ? state_.progress.step : state_.outcomes.front().steps;
  console_.print(describe_interruption(
      {.ending = ending,
       .step = std::max(step, run_.checkpoints.written_step()),
       .checkpoint = run_.checkpoints.written_step() > 0 ? shown(run_.checkpoints.written_path())
                                                         : fs::path(),
       .folder = folder,
       .resume_command = run_.command + " --output " + shell_quote(folder.string())}));
}

}  // namespace gpurun
