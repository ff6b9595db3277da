#include "runner/runs/run_status.h"

#include <algorithm>
#include <csignal>
#include <set>

#include "common/core/folders.h"
#include "common/core/paths.h"
#include "runner/job/run_folder.h"
#include "runner/runs/checkpoints/checkpoint_folder.h"
#include "runner/runs/run_files.h"
#include "runner/runs/run_record.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

/// A run that no process is seen to hold may not be what its summary says.
std::string actual_status(const RunStatus& run) {
  using State = BatchJob::State;
  if (run.live) return run.summary.status;
  if (run.batch && run.batch->is_active())
    return run.batch->state == State::queued ? "queued" : "starting";
  const bool begun = run.summary.workers > 0 || run.checkpoint_step > 0;
  if (run.batch && !begun) return run.batch->state == State::over ? "not_started" : "submitted";
  return is_under_way(run.summary.status) ? "interrupted" : run.summary.status;
}

RunStatus status_of(const fs::path& folder) {
  // The lock first: a run that ends in between has then written its last summary.
  const bool live = RunFolder::is_live(folder);
  RunStatus run{.folder = folder,
                .summary = read_summary(folder),
                .live = live,
                .checkpoint_step = CheckpointFolder(folder).newest_step(),
                .batch = find_batch_job(folder)};
  run.summary.status = actual_status(run);
  run.summary.steps = std::max(run.summary.steps, run.checkpoint_step);
  const RunRecord record = try_read_record(folder).value_or(RunRecord{});
  run.total_steps = record.total_steps;
  run.summary.is_command = run.summary.is_command || record.program;
  return run;
}

RunStatus status_of_sweep(const fs::path& folder) {
  RunStatus run{
      .folder = folder, .live = RunFolder::is_live(folder), .batch = find_batch_job(folder)};
  try {
    run.sweep = read_sweep_record(folder);
  } catch (const Error&) {
    run.sweep.emplace();  // One damaged sweep must not hide the others.
  }
  run.summary = {.status = run.sweep->status,
                 .workers = std::ssize(run.sweep->slots),
                 .exit_code = run.sweep->exit_code};
  run.summary.device = (run.sweep->of_folds() ? "" : "sweep: ") + describe_counts(*run.sweep);
  if (run.sweep->of_folds()) {
    const StoredSummary own = read_summary(folder);
    run.summary.error = own.error;
    run.summary.error_cause = own.error_cause;
  }
  for (const TrialRecord& record : run.sweep->trials) {
    const fs::path own = folder / record.name();
    if (!path_exists(own)) continue;
    const RunStatus& trial =
        run.trials.emplace_back(is_sweep_folder(own) ? status_of_sweep(own) : status_of(own));
    run.summary.steps += trial.summary.steps;
    run.summary.restarts += trial.summary.restarts;
    run.total_steps += trial.total_steps;
  }
  run.summary.status = actual_status(run);
  return run;
}

void collect(const fs::path& folder, int depth, std::vector<RunStatus>& runs) {
  if (is_sweep_folder(folder)) {
    runs.push_back(status_of_sweep(folder));
    return;
  }
  if (path_exists(folder / run_files::kExperiment) || path_exists(folder / run_files::kSummary)) {
    runs.push_back(status_of(folder));
    return;
  }
  if (depth == 0) return;
  // By length first, so that 1000 follows 999.
  std::set<std::pair<std::size_t, fs::path>> below;
  for (const fs::path& entry : list_folder(folder)) {
    const std::string name = entry.filename().string();
    const bool number = name.find_first_not_of("0123456789") == std::string::npos;
    if (name != "latest" && is_folder(entry)) below.emplace(number ? name.size() : 0, entry);
  }
  for (const auto& entry : below) collect(entry.second, depth - 1, runs);
}

}  // namespace

int RunStatus::exit_code() const {
  if (summary.status == "interrupted") return 128 + SIGKILL;
  if (summary.status == "finished") return 0;
  if (summary.exit_code) return *summary.exit_code;
  if (summary.status == "stopped") return 128 + SIGTERM;
  return summary.error ? gpurun::exit_code(summary.error->fault) : 1;
}

std::vector<RunStatus> find_runs(const fs::path& place) {
  const fs::path folder = is_folder(place) ? place : "runs" / place;
  if (!is_folder(folder)) {
    throw Error({Fault::invalid_job, place.string(), "there is no such run folder",
                 "name one, such as runs/NAME/001; `gpurun status` lists them"});
  }
  std::vector<RunStatus> runs;
  collect(folder, 2, runs);
  return runs;
}

fs::path resolve_run_argument(const fs::path& word) {
  const bool anywhere = word == "latest" && !path_exists(word) && !is_folder("runs" / word);
  return anywhere ? "runs" : word;
}

std::optional<RunStatus> find_newest_run(const fs::path& place, bool for_model) {
  std::vector<RunStatus> runs = find_runs(place);
  // A job is often named as the folder of its data is.
  if (runs.empty() && is_folder("runs" / place)) runs = find_runs("runs" / place);
  if (runs.empty()) return std::nullopt;
  const auto is_command = [](const RunStatus& run) {
    return (run.trials.empty() ? run : run.trials.front()).summary.is_command;
  };
  if (for_model && !std::ranges::all_of(runs, is_command)) std::erase_if(runs, is_command);
  const auto same_job = [&](const RunStatus& run) {
    return run.folder.parent_path() == runs.front().folder.parent_path();
  };
  if (std::ranges::all_of(runs, same_job)) return runs.back();
  return *std::ranges::max_element(runs, {}, [](const RunStatus& run) {
    std::error_code ignored;
    return fs::last_write_time(run.folder / (run.sweep ? run_files::kSweep : run_files::kSummary),
                               ignored);
  });
}

}  // namespace gpurun
