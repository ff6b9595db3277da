#include "runner/submit/progress.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>

#include "runner/launch/snapshot/snapshot.h"
#include "runner/runs/checkpoint_folder.h"
#include "runner/runs/code_files.h"
#include "runner/runs/command_sources.h"
#include "runner/runs/stored_summary.h"
#include "runner/runs/sweep_record.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr int kMostLevels = 6;
constexpr std::chrono::seconds kPatience{20};
// What tells of a program's course, and what gpurun and other tools keep.
constexpr std::array kEndings = {".log", ".out", ".err", ".txt", ".csv", ".jsonl", ".png", ".md"};
constexpr std::array kFiles = {"summary.json", "sweep.json", "experiment.json", "report.html"};
constexpr std::array kFolders = {"slurm", "wandb", "mlruns", "__pycache__"};

/// Code and configuration are edited by their author, or written anew at each start.
bool may_be_checkpoint(const fs::path& file) {
  const std::string name = file.filename().string();
  return std::ranges::count(kEndings, file.extension().string()) == 0 &&
         std::ranges::count(kFiles, name) == 0 && !name.starts_with("events.out.") &&
         !name.ends_with(".error.json") && !is_configuration(file) && !is_code(file);
}

/// The run's own folder, and its trials'.
std::vector<fs::path> run_folders(const Job& job, const fs::path& run) {
  std::vector<fs::path> folders = {run};
  if (!job.sweep) return folders;
  for (const TrialRecord& trial : read_sweep_record(run).trials) {
    folders.push_back(run / trial.name());
  }
  return folders;
}

}  // namespace

std::int64_t steps_done(const Job& job, const fs::path& run) {
  std::int64_t steps = 0;
  for (const fs::path& folder : run_folders(job, run)) {
    if (!job.is_command()) steps += CheckpointFolder(folder).newest_step();
    if (read_summary(folder).status == "finished") ++steps;
  }
  return steps;
}

bool has_saved_since(const Job& job, const fs::path& run, const fs::path& mark) {
  const Clock::time_point deadline = Clock::now() + kPatience;
  const fs::file_time_type since = fs::last_write_time(mark);
  std::deque<std::pair<fs::path, int>> waiting;
  for (const fs::path& folder : run_folders(job, run)) waiting.emplace_back(folder, 1);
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
                 path != Snapshot::in(run).folder() && !is_foreign(path)) {
        waiting.emplace_back(path, level + 1);  // Other runs are foreign.
      }
    }
  }
  return false;
}

}  // namespace gpurun
