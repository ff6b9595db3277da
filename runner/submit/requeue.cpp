#include "runner/submit/requeue.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <limits>
#include <nlohmann/json.hpp>

#include "common/core/files.h"
#include "common/core/paths.h"
#include "runner/launch/snapshot/snapshot.h"
#include "runner/runs/checkpoints/checkpoint_folder.h"
#include "runner/runs/code_files.h"
#include "runner/runs/imported_sources.h"
#include "runner/runs/json_text.h"
#include "runner/runs/json_view.h"
#include "runner/runs/run_files.h"
#include "runner/runs/stored_summary.h"
#include "runner/runs/submission.h"
#include "runner/runs/sweep_record.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr int kMostLevels = 6;
constexpr std::chrono::seconds kSearchTimeout{20};
// What tells of a program's course, and what gpurun and other tools keep.
constexpr std::array kEndings = {".log", ".out", ".err", ".txt", ".csv", ".jsonl", ".png", ".md"};
constexpr std::array kFiles = {run_files::kSummary, run_files::kSweep, run_files::kExperiment,
                               "report.html"};
constexpr std::array kFolders = {"slurm", "wandb", "mlruns", "__pycache__"};

/// Code and configuration are edited by their author, or written anew at each start.
bool may_be_checkpoint(const fs::path& file) {
  const std::string name = file.filename().string();
  return std::ranges::count(kEndings, file.extension().string()) == 0 &&
         std::ranges::count(kFiles, name) == 0 && !name.starts_with("events.out.") &&
         !name.ends_with(".error.json") && !is_configuration(file) && !is_code(file);
}

/// The run's own folder, and its trials'.
std::vector<fs::path> run_folders(const fs::path& run) {
  std::vector<fs::path> folders = {run};
  if (!is_sweep_folder(run)) return folders;
  for (const TrialRecord& trial : read_sweep_record(run).trials) {
    for (fs::path& folder : run_folders(run / trial.name())) folders.push_back(std::move(folder));
  }
  return folders;
}

/// The steps that are saved, and one for each run that has finished.
std::int64_t steps_done(const Job& job, const fs::path& run) {
  std::int64_t steps = 0;
  for (const fs::path& folder : run_folders(run)) {
    if (!job.is_command()) steps += CheckpointFolder(folder).newest_step();
    if (read_summary(folder).status == "finished") ++steps;
  }
  return steps;
}

/// Whether a `command` has written what may be a checkpoint since the file `mark` was written. If
/// its folders are too large to tell in time, it has.
bool has_saved_since(const Job& job, const fs::path& run, const fs::path& mark) {
  const Clock::time_point deadline = Clock::now() + kSearchTimeout;
  const fs::file_time_type since = fs::last_write_time(mark);
  std::deque<std::pair<fs::path, int>> waiting;
  for (const fs::path& folder : run_folders(run)) waiting.emplace_back(folder, 1);
  waiting.emplace_back(job.command.workdir, 1);
  for (; !waiting.empty(); waiting.pop_front()) {
    const auto& [folder, level] = waiting.front();
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
      const fs::path& path = entry->path();
      const std::string name = path.filename().string();
      if (Clock::now() > deadline) return true;
      if (name.starts_with('.')) continue;
      if (!entry->is_directory(error)) {
        if (entry->last_write_time(error) > since && may_be_checkpoint(path)) return true;
      } else if (level < kMostLevels && std::ranges::count(kFolders, name) == 0 &&
                 path != Snapshot::in(run).folder() && !is_environment_or_run(path)) {
        waiting.emplace_back(path, level + 1);  // Other runs are foreign.
      }
    }
  }
  return false;
}

constexpr int kFormat = 1;
/// Preemption or a failing node may well come early a few times.
constexpr std::int64_t kMostIdleStarts = 10;
/// A program that saves but never loads looks just like one that advances.
constexpr std::int64_t kMostRequeuesOfCommand = 100;

}  // namespace

std::string decide_requeue(const Job& job, RequeueEvent event, bool has_advanced,
                           RequeueCounts& requeues) {
  if (has_advanced) requeues = {.starts = requeues.starts};
  const char* idle = job.is_command()
                         ? "the program has saved nothing new in GPURUN_RUN_DIR or its workdir"
                         : "the run has not advanced";
  const std::int64_t most = job.slurm.requeues.value_or(
      job.is_command() ? kMostRequeuesOfCommand : std::numeric_limits<std::int64_t>::max());
  const char* verdict = event == RequeueEvent::start ? "not started again" : "not requeued";
  if (requeues.starts > most) {
    return fmt::format("{}, as slurm.requeues is {}; to go on, submit it again", verdict, most);
  }
  if (requeues.idle_starts >= kMostIdleStarts) {
    return fmt::format("{}, as {} in {} starts; see above what ended them, and submit again",
                       verdict, idle, requeues.idle_starts);
  }
  if (event == RequeueEvent::start) {
    ++requeues.starts;
    ++requeues.idle_starts;
  } else if (std::exchange(requeues.timed_out, true)) {
    return fmt::format("{}, as {}; raise slurm.time and submit again", verdict, idle);
  }
  return "";
}

std::string check_requeue(const std::filesystem::path& run, RequeueEvent event) {
  const SlurmFiles files(run);
  const Job job = load_job(files.job);
  const std::int64_t steps = steps_done(job, run);
  RequeueCounts requeues;
  bool has_advanced = false;
  if (path_exists(files.progress)) {
    read_versioned(files.progress, kFormat, "run", [&](const Json& json) {
      requeues = {.starts = json.at("starts"),
                  .idle_starts = json.at("idle_starts"),
                  .timed_out = json.at("timed_out")};
      has_advanced = steps > json.at("steps").get<std::int64_t>();
    });
    has_advanced = has_advanced || (job.is_command() && has_saved_since(job, run, files.progress));
  }
  std::string refusal = decide_requeue(job, event, has_advanced, requeues);
  write_atomically(files.progress, json_text({{"format", kFormat},
                                              {"steps", steps},
                                              {"starts", requeues.starts},
                                              {"idle_starts", requeues.idle_starts},
                                              {"timed_out", requeues.timed_out}}));
  return refusal;
}

}  // namespace gpurun
