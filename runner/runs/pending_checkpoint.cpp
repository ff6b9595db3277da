#include "runner/runs/pending_checkpoint.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <utility>

#include "common/core/atomic_file.h"
#include "runner/runs/checkpoint_folder.h"

namespace gpurun {

namespace fs = std::filesystem;

PendingCheckpoint::PendingCheckpoint(OpenFolder run)
    : run_(std::move(run)), name_(draft_of("step")) {
  std::error_code ignored;
  fs::remove_all(path(), ignored);
  for (const fs::path& folder : {path().parent_path(), path()}) {
    if (::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST)
      throw_errno(folder.string(), "create it");
  }
}

PendingCheckpoint::~PendingCheckpoint() {
  shard_.close();  // A network file system cannot remove the folder of an open file.
  std::error_code ignored;
  fs::remove_all(path(), ignored);
}

fs::path PendingCheckpoint::path() const { return CheckpointFolder(run_.path()).path() / name_; }

Descriptor PendingCheckpoint::open(const char* name) const {
  Descriptor file(::open((path() / name).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (!file) throw_errno(name, "create the file");
  return file;
}

void PendingCheckpoint::append_to_shard(std::string_view bytes) {
  if (!shard_) shard_ = open(kFirstShard);
  append_to_large_file(shard_, bytes, kFirstShard);
}

bool PendingCheckpoint::share_history_with(std::int64_t step, std::int64_t bytes) {
  const fs::path earlier = CheckpointFolder(run_.path()).path_of(step) / kHistoryFile;
  std::error_code error;
  if (std::cmp_less(fs::file_size(earlier, error), bytes) || error) return false;
  return ::link(earlier.c_str(), (path() / kHistoryFile).c_str()) == 0;
}

void PendingCheckpoint::write_history(std::int64_t bytes, std::string_view lines) {
  const Descriptor file = open(kHistoryFile);
  if (::lseek(file.get(), bytes, SEEK_SET) != bytes) throw_errno(kHistoryFile, "write");
  write_all(file.get(), lines, kHistoryFile);
  sync_file(file, kHistoryFile);
}

void PendingCheckpoint::commit(const CheckpointIndex& index, std::int64_t keep) {
  sync_file(shard_, kFirstShard);
  shard_.close();
  {
    const Descriptor file = open(kIndexFile);
    write_all(file.get(), write_index(index), kIndexFile);
    sync_file(file, kIndexFile);
  }
  CheckpointFolder(run_.path()).commit(path(), index.step, keep);
}

}  // namespace gpurun
