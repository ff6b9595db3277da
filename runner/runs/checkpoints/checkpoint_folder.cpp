#include "runner/runs/checkpoints/checkpoint_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <utility>
#include <variant>

#include "common/core/files.h"
#include "common/core/folders.h"
#include "common/core/paths.h"
#include "runner/runs/run_files.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFormat1Ending = ".safetensors";

std::string name_of_step(std::int64_t step) { return fmt::format("step-{:08}", step); }

void set_aside(const fs::path& path, const std::string& ending) {
  fs::path aside = fs::path(path) += ending;
  for (int copy = 2; path_exists(aside); ++copy)
    aside = fs::path(path) += fmt::format("-{}{}", copy, ending);
  std::error_code ignored;
  fs::rename(path, aside, ignored);
}

/// It loses its name first, so that a kill leaves no half of it to be found.
void remove_checkpoint(const fs::path& path) {
  std::error_code error;
  fs::rename(path, temporary_path_for(path), error);
  if (!error) fs::remove_all(temporary_path_for(path), error);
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
  std::ifstream metrics(run / run_files::kMetrics);
  for (std::string line; std::getline(metrics, line);) {
    for (const MetricsRecord& measurement : read_history(line + '\n')) {
      const bool is_open = measurement.epoch == state.progress.epoch && state.open_epoch.rows > 0;
      if (measurement.step <= state.progress.step && !is_open && measurement.split != "test")
        history += write_measurement(measurement);
    }
  }
  return history;
}

struct ListedCheckpoint {
  std::int64_t step;
  fs::path path;

  [[nodiscard]] bool is_format1() const { return path.has_extension(); }
};

std::vector<ListedCheckpoint> newest_first(const fs::path& folder) {
  std::vector<ListedCheckpoint> entries;
  for (const fs::path& path : list_folder(folder)) {
    const std::string name = path.filename().string();
    const std::int64_t step = std::strtoll(name.c_str() + name.find('-') + 1, nullptr, 10);
    if (step > 0 && (name == name_of_step(step) || name == name_of_step(step) + kFormat1Ending))
      entries.push_back({step, path});
  }
  std::ranges::sort(entries, std::ranges::greater(), [](const ListedCheckpoint& entry) {
    return std::pair(entry.step, !entry.is_format1());
  });
  return entries;
}

/// What it says of itself that sets it apart from the run's `own` record; empty if nothing does.
std::string other_experiment(const ListedCheckpoint& entry, const std::optional<RunRecord>& own) {
  if (!own) return "";
  if (entry.is_format1())
    return own->rules == PreprocessingRules::first ? ""
                                                   : "it is from an earlier release than this run";
  try {
    return difference(read_index(entry.path / kIndexFile).experiment, *own);
  } catch (const Error&) {
    return "";  // Whoever opens it will say what is wrong.
  }
}

/// The same by its content. Format 1 does not name its experiment, but its shapes and its first
/// loss tell.
std::string other_content(const ListedCheckpoint& entry, const StoredCheckpoint& checkpoint,
                          const fs::path& run, const TrainingSetup& setup) {
  const std::int64_t step = checkpoint.state.progress.step;
  if (step != entry.step) refuse_data(entry.path, fmt::format("it holds step {}", step), "");
  if (!checkpoint.fits(setup)) {
    if (entry.is_format1()) return "its model differs";
    refuse_data(entry.path, "its tensors are not those of its model", "");
  }
  if (step > setup.total_steps) return "its run is longer";
  if (!entry.is_format1()) return "";
  const std::vector<MetricsRecord> its = read_history(checkpoint.history);
  const std::vector<MetricsRecord> own = read_history(history_before(run, checkpoint.state));
  const bool differs = !its.empty() && !own.empty() && its[0].step == own[0].step &&
                       its[0].split == own[0].split && its[0].scores.loss != own[0].scores.loss;
  return differs ? "its losses are not those in this run's metrics.jsonl" : "";
}

/// Sets a checkpoint of another experiment, or a damaged one, aside, and says why.
std::variant<StoredCheckpoint, Notice> open_or_set_aside(const ListedCheckpoint& entry,
                                                         const fs::path& run,
                                                         const std::optional<RunRecord>& own,
                                                         const TrainingSetup& setup) {
  const std::string path = entry.path.string();
  try {
    std::string other = other_experiment(entry, own);
    if (other.empty()) {
      StoredCheckpoint checkpoint =
          entry.is_format1() ? open_format1_checkpoint(path) : open_checkpoint(path);
      other = other_content(entry, checkpoint, run, setup);
      if (other.empty()) return checkpoint;
    }
    set_aside(path, ".foreign");
    return Notice{"checkpoint_foreign", fmt::format("{} is of another experiment: {}", path, other),
                  "it is kept, with .foreign added to its name; to train on from another "
                  "run, name that run's model in model.weights"};
  } catch (const Error& error) {
    if (error.fault() != Fault::invalid_data) throw;
    set_aside(path, ".damaged");
    return Notice{"checkpoint_damaged",
                  fmt::format("{} is damaged: {}", path, error.diagnoses().front().cause),
                  "check the disk; it is kept, with .damaged added to its name"};
  }
}

}  // namespace

CheckpointFolder::CheckpointFolder(fs::path run)
    : run_(std::move(run)), folder_(run_ / run_files::kCheckpoints) {}

fs::path CheckpointFolder::path_of(std::int64_t step) const {
  const fs::path first = folder_ / (name_of_step(step) + kFormat1Ending);
  return path_exists(first) ? first : folder_ / name_of_step(step);
}

std::int64_t CheckpointFolder::newest_step() const {
  const std::vector<ListedCheckpoint> entries = newest_first(folder_);
  if (entries.empty()) return 0;
  const std::optional<RunRecord> own = try_read_record(run_);
  for (const ListedCheckpoint& entry : entries) {
    if (other_experiment(entry, own).empty()) return entry.step;
  }
  return 0;
}

std::optional<StoredCheckpoint> CheckpointFolder::load(const TrainingSetup& setup,
                                                       std::vector<Notice>& warnings) const {
  remove_temporary_files(folder_);
  const std::vector<ListedCheckpoint> entries = newest_first(folder_);
  const std::optional<RunRecord> own = entries.empty() ? std::nullopt : try_read_record(run_);
  for (const ListedCheckpoint& entry : entries) {
    auto opened = open_or_set_aside(entry, run_, own, setup);
    if (auto* checkpoint = std::get_if<StoredCheckpoint>(&opened)) {
      if (!checkpoint->history_is_whole) {
        checkpoint->history = history_before(run_, checkpoint->state);
        warnings.push_back(describe_lost_history(entry.path));
      }
      return std::move(*checkpoint);
    }
    warnings.emplace_back(std::get<Notice>(opened)).message +=
        &entry != &entries.back() ? "; going back to the one before it" : "; training starts over";
  }
  return std::nullopt;
}

void CheckpointFolder::commit(const fs::path& pending, std::int64_t step, std::int64_t keep) const {
  const fs::path path = folder_ / name_of_step(step);
  sync_folder(pending);
  if (path_exists(path)) set_aside(path, ".foreign");  // This run has not been there.
  if (std::rename(pending.c_str(), path.c_str()) != 0) throw_errno(path.string(), "create it");
  sync_folder(folder_);
  std::vector<ListedCheckpoint> entries = newest_first(folder_);
  if (std::ssize(entries) <= keep) return;
  // What has been copied in takes no place of the run's own, and is not the run's to delete.
  const std::optional<RunRecord> own = try_read_record(run_);
  std::erase_if(entries, [&](const ListedCheckpoint& entry) {
    return entry.step > step || (entry.path != path && !other_experiment(entry, own).empty());
  });
  for (; std::ssize(entries) > keep; entries.pop_back()) remove_checkpoint(entries.back().path);
}

namespace fs = std::filesystem;

PendingCheckpoint::PendingCheckpoint(FolderHandle run)
    : run_(std::move(run)), name_(temporary_path_for("step")) {
  std::error_code ignored;
  fs::remove_all(path(), ignored);
  for (const fs::path& folder : {path().parent_path(), path()}) {
    if (::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST)
      throw_errno(folder.string(), "create it");
  }
}

PendingCheckpoint::~PendingCheckpoint() {
  shards_.clear();  // A network file system cannot remove the folder of an open file.
  std::error_code ignored;
  fs::remove_all(path(), ignored);
}

fs::path PendingCheckpoint::path() const { return CheckpointFolder(run_.path()).path() / name_; }

Descriptor PendingCheckpoint::open(const char* name) const {
  Descriptor file(::open((path() / name).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (!file) throw_errno(name, "create the file");
  return file;
}

std::string shard_file(int rank) { return fmt::format("shard-{:05}.safetensors", rank); }

void PendingCheckpoint::append_to_shard(int rank, std::string_view bytes) {
  const std::string name = shard_file(rank);
  Descriptor& shard = shards_[rank];
  if (!shard) shard = open(name.c_str());
  append_to_large_file(shard, bytes, name);
}

bool PendingCheckpoint::share_history_with(std::int64_t step, std::int64_t bytes) {
  const fs::path earlier = CheckpointFolder(run_.path()).path_of(step) / kHistoryFile;
  std::error_code error;
  if (std::cmp_less(fs::file_size(earlier, error), bytes) || error) return false;
  return ::link(earlier.c_str(), (path() / kHistoryFile).c_str()) == 0;
}

void PendingCheckpoint::write(const char* name, std::int64_t offset, std::string_view bytes) {
  const Descriptor file = open(name);
  if (::lseek(file.get(), offset, SEEK_SET) != offset) throw_errno(name, "write");
  write_all(file.get(), bytes, name);
  sync_file(file, name);
}

void PendingCheckpoint::commit(const CheckpointIndex& index, std::int64_t keep) {
  for (const auto& [rank, shard] : shards_) sync_file(shard, shard_file(rank));
  shards_.clear();
  write(kIndexFile, 0, write_index(index));
  CheckpointFolder(run_.path()).commit(path(), index.step, keep);
}

}  // namespace gpurun
