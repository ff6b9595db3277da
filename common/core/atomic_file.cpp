#include "common/core/atomic_file.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <utility>

namespace gpurun {

void append_to_large_file(const Descriptor& file, std::string_view bytes, std::string_view where) {
  constexpr off_t kLead = off_t{2} << 30;
  constexpr off_t kStretch = off_t{64} << 20;
  constexpr unsigned kWriteAndWait =
      SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
  write_all(file.get(), bytes, where);
  const off_t due = (::lseek(file.get(), 0, SEEK_CUR) - kLead) / kStretch * kStretch;
  if (due > 0 && ::sync_file_range(file.get(), 0, due, kWriteAndWait) != 0 && errno != ENOSYS)
    throw_errno(where, "write");
}

AtomicFile::AtomicFile(std::filesystem::path path, Readers readers)
    : path_(std::move(path)),
      folder_(::open(path_.has_parent_path() ? path_.parent_path().c_str() : ".",
                     O_PATH | O_DIRECTORY | O_CLOEXEC)) {
  if (!folder_) throw_errno(path_.string(), "create the file");
  temporary_ = draft_of(path_.filename());
  ::unlinkat(folder_.get(), temporary_.c_str(), 0);  // One that is left over would keep its mode.
  file_ = Descriptor(::openat(folder_.get(), temporary_.c_str(),
                              O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                              readers == Readers::owner ? 0600 : 0666));
  if (!file_) throw_errno(path_.string(), "create the file");
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) ::unlinkat(folder_.get(), temporary_.c_str(), 0);
}

void AtomicFile::commit() {
  sync_file(file_, path_.string());
  if (::renameat(folder_.get(), temporary_.c_str(), folder_.get(), path_.filename().c_str()) != 0) {
    throw_errno(path_.string(), "replace it");
  }
  temporary_.clear();
  sync_folder(".", folder_.get());
}

std::filesystem::path draft_of(const std::filesystem::path& path) {
  return path.parent_path() / fmt::format(".{}.{}.tmp", path.filename().string(), ::gettid());
}

void sync_folder(const std::filesystem::path& path, int at) {
  const Descriptor folder(::openat(at, path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder) ::fsync(folder.get());
}

void sync_file(const Descriptor& file, std::string_view where) {
  if (::fsync(file.get()) != 0 && errno != EINVAL) throw_errno(where, "write");
}

}  // namespace gpurun
