#include "runner/runs/checkpoint_folder.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <utility>

#include "common/core/atomic_file.h"
#include "common/core/paths.h"
#include "runner/runs/checkpoint_index.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFirstEnding = ".safetensors";

std::string name_of_step(std::int64_t step) { return fmt::format("step-{:08}", step); }

void set_aside(const fs::path& path, const std::string& ending) {
  fs::path aside = fs::path(path) += ending;
  for (int copy = 2; is_there(aside); ++copy)
    aside = fs::path(path) += fmt::format("-{}{}", copy, ending);
  std::error_code ignored;
  fs::rename(path, aside, ignored);
}

/// It loses its name first, so that a kill leaves no half of it to be found.
void remove_checkpoint(const fs::path& path) {
  std::error_code error;
  fs::rename(path, draft_of(path), error);
  if (!error) fs::remove_all(draft_of(path), error);
}

/// Some file systems cannot.
void sync_folder(const fs::path& path) {
  const Descriptor folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder) ::fsync(folder.get());
}

Notice describe_lost_history(const fs::path& path) {
  return {.cause = "history_damaged",
          .message = fmt::format("{} is damaged or missing, so the earlier scores are taken from "
                                 "metrics.jsonl; the weights are whole",
                                 (path / kHistoryFile).string()),
          .remedy = "check the disk"};
}

/// The lines of `metrics.jsonl`, as far as they can be read, that a checkpoint would have had.
std::string history_before(const fs::path& run, const TrainingState& state) {
  std::string history;
  std::ifstream metrics(run / "metrics.jsonl");
  for (std::string line; std::getline(metrics, line);) {
    for (const Measurement& measurement : read_history(line + '\n')) {
      const bool is_open = measurement.epoch == state.progress.epoch && state.open_epoch.rows > 0;
      if (measurement.step <= state.progress.step && !is_open && measurement.split != "test")
        history += write_measurement(measurement);
    }
  }
  return history;
}

}  // namespace

CheckpointFolder::CheckpointFolder(fs::path run)
    : run_(std::move(run)), folder_(run_ / "checkpoints") {}

fs::path CheckpointFolder::path_of(std::int64_t step) const {
  const fs::path first = folder_ / (name_of_step(step) + kFirstEnding);
  return is_there(first) ? first : folder_ / name_of_step(step);
}

std::vector<CheckpointFolder::Entry> CheckpointFolder::newest_first() const {
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    const std::int64_t step = std::strtoll(name.c_str() + name.find('-') + 1, nullptr, 10);
    if (step > 0 && (name == name_of_step(step) || name == name_of_step(step) + kFirstEnding))
      entries.push_back({step, entry->path()});
  }
  std::ranges::sort(entries, std::ranges::greater(), [](const Entry& entry) {
    return std::pair(entry.step, !entry.has_first_format());
  });
  return entries;
}

std::string CheckpointFolder::why_foreign(const Entry& entry) const {
  try {
    const std::optional<RunRecord> own = read_record(run_);
    if (!own) return "";
    if (!entry.has_first_format())
      return difference(read_index(entry.path / kIndexFile).experiment, *own);
    return own->rules == Rules::first ? "" : "it is from an earlier release than this run";
  } catch (const Error&) {
    return "";  // Whoever opens it will say what is wrong.
  }
}

/// Format 1 does not name its experiment, but its shapes and its first loss tell.
std::string CheckpointFolder::why_foreign(const Entry& entry, const StoredCheckpoint& checkpoint,
                                          const TrainingSetup& setup) const {
  if (!checkpoint.fits(setup)) {
    if (entry.has_first_format()) return "its model differs";
    refuse_data(entry.path.string(), "its tensors are not those of its model", "");
  }
  if (checkpoint.state.progress.step > setup.total_steps) return "its run is longer";
  if (!entry.has_first_format()) return "";
  const std::vector<Measurement> its = read_history(checkpoint.history);
  const std::vector<Measurement> own = read_history(history_before(run_, checkpoint.state));
  const bool differs = !its.empty() && !own.empty() && its[0].step == own[0].step &&
                       its[0].split == own[0].split && its[0].scores.loss != own[0].scores.loss;
  return differs ? "its losses are not those in this run's metrics.jsonl" : "";
}

std::int64_t CheckpointFolder::newest_step() const {
  for (const Entry& entry : newest_first()) {
    if (why_foreign(entry).empty()) return entry.step;
  }
  return 0;
}

std::optional<StoredCheckpoint> CheckpointFolder::load(const TrainingSetup& setup,
                                                       std::vector<Notice>& warnings) const {
  remove_drafts(folder_);
  const std::vector<Entry> entries = newest_first();
  for (const Entry& entry : entries) {
    const std::string path = entry.path.string();
    const char* sequel =
        &entry != &entries.back() ? "going back to the one before it" : "training starts over";
    try {
      std::string other = why_foreign(entry);
      if (other.empty()) {
        StoredCheckpoint checkpoint =
            entry.has_first_format() ? open_first_checkpoint(path) : open_checkpoint(path);
        if (checkpoint.state.progress.step != entry.step) {
          refuse_data(path, fmt::format("it holds step {}", checkpoint.state.progress.step), "");
        }
        other = why_foreign(entry, checkpoint, setup);
        if (other.empty() && !checkpoint.history_is_whole) {
          checkpoint.history = history_before(run_, checkpoint.state);
          warnings.push_back(describe_lost_history(path));
        }
        if (other.empty()) return checkpoint;
      }
      set_aside(path, ".foreign");
      warnings.push_back(
          {.cause = "checkpoint_foreign",
           .message = fmt::format("{} is of another experiment: {}; {}", path, other, sequel),
           .remedy = "it is kept, with .foreign added to its name; to train on from another "
                     "run, name that run's model in model.weights"});
    } catch (const Error& error) {
      if (error.fault() != Fault::invalid_data) throw;
      set_aside(path, ".damaged");
      warnings.push_back({.cause = "checkpoint_damaged",
                          .message = fmt::format("{} is damaged: {}; {}", path,
                                                 error.diagnoses().front().cause, sequel),
                          .remedy = "check the disk; it is kept, with .damaged added to its name"});
    }
  }
  return std::nullopt;
}

void CheckpointFolder::commit(const fs::path& draft, std::int64_t step, std::int64_t keep) const {
  const fs::path path = folder_ / name_of_step(step);
  sync_folder(draft);
  if (is_there(path)) set_aside(path, ".foreign");  // This run has not been there.
  if (std::rename(draft.c_str(), path.c_str()) != 0) throw_errno(path.string(), "create it");
  sync_folder(folder_);
  std::vector<Entry> entries = newest_first();
  if (std::ssize(entries) <= keep) return;
  // What has been copied in takes no place of the run's own, and is not the run's to delete.
  std::erase_if(entries, [&](const Entry& entry) {
    return entry.step > step || (entry.path != path && !why_foreign(entry).empty());
  });
  for (; std::ssize(entries) > keep; entries.pop_back()) remove_checkpoint(entries.back().path);
}

}  // namespace gpurun
