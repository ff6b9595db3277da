#include "common/core/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "common/core/folders.h"

namespace gpurun {

void write_all(int descriptor, std::string_view bytes, std::string_view where) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) throw_errno(where, "write");
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void write_atomically(const std::filesystem::path& path, std::string_view bytes,
                      FileAccess readers) {
  AtomicFile file(path, readers);
  file.append(bytes);
  file.commit();
}

bool is_temporary_file(const std::filesystem::path& path) {
  const std::string writer = path.stem().extension().string();
  return path.filename().string().starts_with('.') && path.extension() == ".tmp" &&
         writer.size() > 1 && writer.find_first_not_of("0123456789", 1) == std::string::npos;
}

void remove_temporary_files(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const std::filesystem::path& entry : list_folder(folder)) {
    if (is_temporary_file(entry)) std::filesystem::remove_all(entry, ignored);
  }
}

MappedFile::MappedFile(const std::filesystem::path& path, Fault fault) {
  // O_NONBLOCK: opening a named pipe would wait for a writer.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) throw_errno(path.string(), "open it", fault);
  if (!S_ISREG(status.st_mode)) {
    throw Error(
        {fault, path.string(),
         S_ISDIR(status.st_mode) ? "this is a folder, not a file" : "this is not a regular file",
         "name a file"});
  }
  size_ = static_cast<std::size_t>(status.st_size);
  if (size_ == 0) return;
  void* start = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) throw_errno(path.string(), "map it into memory", fault);
  start_ = {static_cast<std::byte*>(start), [size = size_](std::byte* p) { ::munmap(p, size); }};
}

std::string_view MappedFile::text() const {
  return {reinterpret_cast<const char*>(start_.get()), size_};
}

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

AtomicFile::AtomicFile(std::filesystem::path path, FileAccess readers)
    : path_(std::move(path)),
      folder_(::open(path_.has_parent_path() ? path_.parent_path().c_str() : ".",
                     O_PATH | O_DIRECTORY | O_CLOEXEC)) {
  if (!folder_) throw_errno(path_.string(), "create the file");
  temporary_ = temporary_path_for(path_.filename());
  ::unlinkat(folder_.get(), temporary_.c_str(), 0);  // One that is left over would keep its mode.
  file_ = Descriptor(::openat(folder_.get(), temporary_.c_str(),
                              O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                              readers == FileAccess::owner ? 0600 : 0666));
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

std::filesystem::path temporary_path_for(const std::filesystem::path& path) {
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
