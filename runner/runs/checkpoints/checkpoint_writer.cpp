#include "runner/runs/checkpoints/checkpoint_writer.h"

#include <mutex>
#include <utility>

#include "common/core/files.h"
#include "runner/runs/checkpoints/checkpoint_folder.h"
#include "runner/runs/run_files.h"
#include "trainer/data/store/hash.h"

namespace gpurun {
namespace {

using TaskKind = SaveQueue::Task::Kind;

Diagnosis describe_hung_disk(const std::filesystem::path& path) {
  return {.fault = Fault::system,
          .where = path.string(),
          .cause = "the disk has not taken it in time",
          .remedy = "check the disk"};
}

}  // namespace

/// The lines of all measurements so far, of which each checkpoint has a beginning.
struct CheckpointWriter::History {
  std::mutex mutex;  ///< Guards `lines`.
  std::string lines;
  Hash checksum;
  // The queue's: the last checkpoint that has a file of them, and how much of them that has.
  std::int64_t written_step = 0;
  std::int64_t written_bytes = 0;

  /// Returns the size of all.
  std::int64_t add(std::string_view more) {
    checksum.add_bytes(std::as_bytes(std::span(more)));
    const std::scoped_lock lock(mutex);
    lines += more;
    return std::ssize(lines);
  }

  void write(PendingCheckpoint& pending, std::int64_t bytes) {
    const bool shared = written_step > 0 && pending.share_history_with(written_step, written_bytes);
    const std::int64_t first = shared ? written_bytes : 0;
    std::unique_lock lock(mutex);
    const std::string rest = lines.substr(first, bytes - first);
    lock.unlock();
    pending.write(kHistoryFile, first, rest);
  }
};

/// What the queue's tasks work on.
struct CheckpointWriter::Files {
  const FolderHandle run;
  std::optional<PendingCheckpoint> checkpoint;
  std::optional<AtomicFile> model;
  std::optional<Diagnosis> failure;  ///< Of the file that is on its way.

  std::mutex mutex;  ///< Guards the members below, which are the results.
  std::int64_t written_step = 0;
  std::vector<Diagnosis> failures;
  std::optional<Diagnosis> model_failure;

  void discard() {
    checkpoint.reset();
    model.reset();
    failure.reset();
  }

  /// A file's first failure ends the work on it, and gives its room on the disk back.
  template <typename Work>
  void try_to(const Work& work) {
    if (failure) return;
    try {
      work();
    } catch (const Error& error) {
      discard();
      failure = error.diagnoses().front();
    }
  }

  PendingCheckpoint& pending() { return checkpoint ? *checkpoint : checkpoint.emplace(run); }
  AtomicFile& pending_model() {
    return model ? *model : model.emplace(run.path() / run_files::kModel);
  }

  void commit(const CheckpointIndex& index, History& history, std::int64_t keep) {
    try_to([&] {
      history.write(pending(), index.history_bytes);
      pending().commit(index, keep);
      history.written_step = index.step;
      history.written_bytes = index.history_bytes;
    });
    std::optional<Diagnosis> result = std::exchange(failure, std::nullopt);
    discard();
    if (result) result->where = CheckpointFolder(run.path()).path_of(index.step).string();
    const std::scoped_lock lock(mutex);
    if (result) {
      failures.push_back(std::move(*result));
    } else {
      written_step = index.step;
    }
  }

  void commit_model() {
    try_to([&] { pending_model().commit(); });
    const std::scoped_lock lock(mutex);
    model_failure = failure;
  }
};

CheckpointWriter::CheckpointWriter(FolderHandle run, RunRecord record, std::int64_t keep,
                                   std::chrono::milliseconds timeout)
    : files_(new Files{.run = std::move(run)}),
      history_(std::make_shared<History>()),
      record_(std::move(record)),
      keep_(keep),
      timeout_(timeout) {}

void CheckpointWriter::begin(const StoredCheckpoint* start) {
  static_cast<void>(queue_.take_count_of_pieces());
  history_ = std::make_shared<History>();
  if (start != nullptr) history_->add(start->history);
  const std::scoped_lock lock(files_->mutex);
  files_->written_step = start != nullptr ? start->state.progress.step : 0;
}

void CheckpointWriter::take(SavedFile file, std::string piece, int rank) {
  if (arrival_ == Arrival::broken) {
    queue_.push({TaskKind::piece, [] {}});
    return;
  }
  arrival_ = Arrival::whole;
  queue_.push({TaskKind::piece, [files = files_, file, rank, piece = std::move(piece)] {
                 files->try_to([&] {
                   file == SavedFile::model ? files->pending_model().append(piece)
                                            : files->pending().append_to_shard(rank, piece);
                 });
               }});
}

void CheckpointWriter::commit(CheckpointEnd end, RunTotals totals, WallTime wall_time) {
  const std::int64_t history_bytes = history_->add(end.history);
  if (std::exchange(arrival_, Arrival::none) == Arrival::broken) return;
  CheckpointIndex index{.step = end.step,
                        .experiment = record_,
                        .state = std::move(end.state),
                        .totals = std::move(totals),
                        .wall_time = wall_time,
                        .history_bytes = history_bytes,
                        .history_checksum = history_->checksum.digest()};
  for (auto& [name, checksum, shard] : end.tensors)
    index.tensors.push_back({std::move(name), shard_file(shard), std::move(checksum)});
  queue_.push(
      {TaskKind::end_of_checkpoint, [files = files_, history = history_, index = std::move(index),
                                     keep = keep_] { files->commit(index, *history, keep); }});
  queue_.skip_checkpoints_beyond(keep_);
}

void CheckpointWriter::end(bool with_model) {
  if (with_model) {
    const std::scoped_lock lock(files_->mutex);
    files_->model_failure = describe_hung_disk(files_->run.path() / run_files::kModel);
  }
  const bool commits = std::exchange(arrival_, Arrival::none) == Arrival::whole && with_model;
  queue_.push({.work = [files = files_, commits] {
    if (commits) files->commit_model();
    files->discard();
  }});
}

std::int64_t CheckpointWriter::take_count_of_pieces() {
  if (queue_.busy_for() > timeout_ && queue_.drop_saves()) {
    if (arrival_ == Arrival::whole) arrival_ = Arrival::broken;
    queue_.push({.work = [files = files_] { files->discard(); }});
    const std::scoped_lock lock(files_->mutex);
    files_->failures.push_back(describe_hung_disk(CheckpointFolder(files_->run.path()).path()));
  }
  return queue_.take_count_of_pieces();
}

std::int64_t CheckpointWriter::written_step() const {
  const std::scoped_lock lock(files_->mutex);
  return files_->written_step;
}

std::filesystem::path CheckpointWriter::written_path() const {
  return CheckpointFolder(files_->run.path()).path_of(written_step());
}

std::vector<Diagnosis> CheckpointWriter::take_failures() {
  const std::scoped_lock lock(files_->mutex);
  return std::exchange(files_->failures, {});
}

std::optional<Diagnosis> CheckpointWriter::model_failure() const {
  const std::scoped_lock lock(files_->mutex);
  return files_->model_failure;
}

}  // namespace gpurun
