#include "runner/report/trainer_reporter.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/core/files.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/plan/peak_flops.h"
#include "runner/report/device_tables.h"
#include "runner/report/page/page.h"
#include "runner/report/profile.h"
#include "runner/report/result_checks.h"
#include "runner/report/run_footer.h"
#include "runner/report/run_header.h"
#include "runner/supervise/exit_text.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

// Long enough for a terminal or a pipe that is being read, so that lines keep their order.
constexpr std::chrono::seconds kOrderTimeout{1};

}  // namespace

TrainerReporter::TrainerReporter(Run run, const TrainingSetup& setup, CheckpointWriter& checkpoints,
                                 Plan plan)
    : RunReporter(std::move(run)),
      setup_(setup),
      checkpoints_(checkpoints),
      plan_(std::move(plan)),
      view_(console(), setup, run_.verbosity == Verbosity::verbose) {}

void TrainerReporter::print_plan() {
  print_header(plan_, describe_plan(setup_, plan_), describe_devices(plan_));
  if (const std::int64_t step = state_.progress.step; step > 0) {
    console().print(fmt::format("Resuming {} from step {} of {}.\n", folder_name(),
                                format_count(step), format_count(setup_.total_steps)));
  } else if (has_earlier_workers_) {
    console().print(
        fmt::format("Resuming {} from its start, since it has no checkpoint.\n", folder_name()));
  }
}

void TrainerReporter::resuming(const StoredSummary& earlier, const std::vector<Notice>& warnings,
                               const StoredCheckpoint& start) {
  carry_on(earlier);
  state_.progress.step = start.state.progress.step;
  state_.earlier_groups = start.totals;
  // Either may be the last that a killed gpurun wrote.
  state_.earlier_time = {std::max(earlier.total_seconds, start.wall_time.total),
                         std::max(earlier.startup_seconds, start.wall_time.startup)};
  for (const Notice& warning : warnings) warn(warning);
  // Otherwise the folder was only reserved.
  has_earlier_workers_ = earlier.workers > 0;
  write_summary();
}

void TrainerReporter::begin_at(const StoredCheckpoint& start) {
  state_.progress = start.state.progress;
  state_.earlier_groups = start.totals;
  view_.begin_at(state_.progress);
  const std::vector<MetricsRecord> history = read_history(start.history);
  // The checkpoint's lines replace the file's, which may go beyond it or have a gap.
  std::string lines;
  for (const MetricsRecord& measurement : history) lines += metrics_line(measurement);
  replace("metrics.jsonl", lines);
  try_to([&] { events_.begin(folder(), history); });
}

void TrainerReporter::restarting(const Diagnosis& failure) {
  console().show_status("");
  count_restart(fmt::format("from step {}, ", format_count(checkpoints_.written_step())), failure);
}

void TrainerReporter::replanned(Plan plan) {
  const Plan before = std::exchange(plan_, std::move(plan));
  // The new workers will say their own fallbacks again, if those still hold.
  state_ = {.warnings = std::move(state_.warnings),
            .restarts = state_.restarts,
            .waited = state_.waited,
            .time = state_.time,
            .earlier_time = state_.earlier_time};
  console().print("Starting again. " + describe_devices(plan_, before.fallbacks));
  if (!is_quiet()) {
    if (describe_workers(plan_) != describe_workers(before))
      console().print(describe_workers(plan_));
    console().print(describe_notices(plan_.notices, before.notices));
  }
  warn_of_new(plan_, before);
}

void TrainerReporter::store_planned_job() const {
  Job resolved = run_.job;
  resolved.experiment = planned_experiment(setup_, plan_);
  store_job(resolved);
}

void TrainerReporter::launched() {
  const auto write = [&] {
    store_planned_job();
    write_summary();
  };
  // A first start has no work to lose, and should not begin what it cannot keep.
  if (std::exchange(has_launched_, true)) {
    try_to(write);
  } else {
    write();
  }
}

void TrainerReporter::worker_started(int rank, int pid) {
  state_.pids[rank] = pid;
  write_summary_within({});
}

void TrainerReporter::training_started() {
  training_ = {};
  if (state_.time.startup == 0) state_.time.startup = seconds();
}

void TrainerReporter::progressed(const Progress& progress) {
  // The first steps go into the summary at once, so that a watcher knows that training has begun.
  if (state_.progress.step == view_.origin().step) write_summary_within({});
  state_.progress = progress;
  if (is_quiet()) return;
  view_.progressed(progress, training_.seconds(), describe_samples(plan_, state_.gpus),
                   peak_flops(plan_));
}

void TrainerReporter::measured(const std::vector<MetricsRecord>& measurements) {
  std::string lines;
  for (const MetricsRecord& measurement : measurements) {
    lines += metrics_line(measurement);
    if (!is_quiet()) view_.measured(measurement, training_.seconds());
  }
  append("metrics.jsonl", lines);
  try_to([&] { events_.add(measurements); });
}

void TrainerReporter::saved(CheckpointEnd&& end) {
  state_.time.total = seconds();
  RunTotals totals = state_.earlier_groups.plus(plan_, end.work_done);
  checkpoints_.commit(std::move(end), std::move(totals), state_.wall_time());
}

void TrainerReporter::fell_back(const Notice& notice) {
  if (std::ranges::count(state_.fallbacks, notice) > 0) return;
  state_.fallbacks.push_back(notice);
  console().announce(notice);
  write_summary_within({});
}

void TrainerReporter::sampled(const std::vector<GpuSample>& samples) {
  for (const GpuSample& sample : samples)
    state_.gpus[sample.uuid].add(sample, state_.progress.step > view_.origin().step);
}

void TrainerReporter::output(int rank, Stream /*stream*/, std::string_view text) {
  log(rank, text);
  if (run_.verbosity != Verbosity::verbose) return;
  const std::string tag = rank == kNoRank ? "launcher" : fmt::format("rank {}", rank);
  std::string& line = unfinished_lines_[rank];
  for (const char character : text) {
    line += character;
    if (character == '\n') console().print(fmt::format("[{}] {}", tag, std::exchange(line, {})));
  }
}

void TrainerReporter::stopping(int signal) {
  console().print(fmt::format("{}: stopping, and saving a checkpoint. Ctrl-C now stops at once.\n",
                              signal_name(signal)));
}

void TrainerReporter::tick() {
  warn_unsaved();
  RunReporter::tick();
}

void TrainerReporter::warn_unsaved() {
  const std::vector<Diagnosis> failures = checkpoints_.take_failures();
  if (failures.empty() || std::exchange(warned_unsaved_, true)) return;
  const Diagnosis& failure = failures.front();
  warn({.cause = "checkpoint_failed",
        .message = fmt::format("{}: {}; earlier checkpoints are kept, and each later one is tried",
                               failure.where, failure.cause),
        .remedy = failure.remedy});
}

void TrainerReporter::write_profile(const std::vector<TrainingOutcome>& outcomes) {
  constexpr std::size_t kShown = 10;
  const fs::path table = folder() / "profile.txt";
  const fs::path trace = folder() / "trace.json";
  console().print(profile_table(outcomes.front().profile, kShown));
  try_to([&] {
    write_atomically(table, profile_text(plan_, outcomes));
    write_atomically(trace, profile_trace(plan_, outcomes));
    console().print(fmt::format("Profile: {}\nTrace, for Perfetto or chrome://tracing: {}\n",
                                escape(display_path(table).string()),
                                escape(display_path(trace).string())));
  });
}

/// Warns of what the figures of an orderly end show.
void TrainerReporter::review(const std::vector<TrainingOutcome>& outcomes) {
  for (const Notice& warning : check_outcome(outcomes.front(), setup_.notices, setup_.warnings))
    warn(warning);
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

void TrainerReporter::record(AttemptResult result) {
  console().show_status("");
  if (!result.outcomes.empty()) {
    const TrainingOutcome& outcome = result.outcomes.front();
    review(result.outcomes);
    const std::string sample =
        outcome.answers.empty() ? sample_json(outcome) : answers_json(setup_, outcome);
    if (!sample.empty()) replace("sample.json", sample);
    if (!outcome.profile.empty()) write_profile(result.outcomes);
  }
  warn_unsaved();
  state_.ended = true;
  state_.result = std::move(result);

  // A disk that refuses one file may take the next, and the user must hear of every refusal.
  const auto fail = [&](const Diagnosis& refusal) {
    state_.result.failure.push_back(refusal);
    state_.result.signal = 0;
  };
  const std::optional<Diagnosis> unsaved = checkpoints_.model_failure();
  if (unsaved && !state_.result.outcomes.empty()) fail(*unsaved);
  try {
    write_summary();
  } catch (const Error& error) {
    fail(error.diagnoses().front());
  }
  // Beside the errors of a full disk, one more warning would only be noise.
  if (!state_.result.failure.empty()) warns_of_writes_ = false;
  try_to([&] { write_page(folder()); });
}

int TrainerReporter::print_footer() {
  const AttemptResult& result = state_.result;
  if (result.failure.empty() && !result.outcomes.empty()) {
    if (!is_quiet())
      console().print(describe_training_end(plan_, state_, setup_.experiment.train.metric));
    console().flush(kOrderTimeout);
    console().print_result(describe_results(plan_, state_, display_path(folder())));
    if (result.signal == 0) return 0;
  }
  for (const Diagnosis& diagnosis : result.failure) console().complain(diagnosis);
  const std::int64_t step =
      result.outcomes.empty() ? state_.progress.step : result.outcomes.front().steps;
  const std::int64_t saved_step = checkpoints_.written_step();
  console().print(describe_interruption(
      {.result = result,
       .step = std::max(step, saved_step),
       .checkpoint = saved_step > 0 ? display_path(checkpoints_.written_path()) : fs::path(),
       .folder = display_path(folder()),
       .resume_command = resume_command()}));
  return result.exit_code();
}

}  // namespace gpurun
