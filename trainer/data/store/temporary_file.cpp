#include "trainer/data/store/temporary_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <cerrno>
#include <cstdio>
#include <ctime>
#include <random>
#include <system_error>

#include "common/core/error.h"
#include "common/core/folders.h"
#include "common/core/units.h"
#include "trainer/data/store/locks.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = ".gpurun-draft-";

[[noreturn]] void fail(const fs::path& folder, std::string cause) {
  throw Error({.fault = Fault::system,
               .where = folder.string(),
               .cause = std::move(cause),
               .remedy = "set XDG_CACHE_HOME to a writable folder with enough room"});
}

[[noreturn]] void fail_to(const fs::path& folder, std::string_view action) {
  const std::string reason = std::generic_category().message(errno);
  fail(folder, fmt::format("cannot {} the prepared data: {}", action, reason));
}

bool is_abandoned(const fs::path& temporary) {
  if (owner_has_ended(temporary.filename().string().substr(kPrefix.size()))) return true;
  const Descriptor file(::open(temporary.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) return false;
  // It is locked a moment after it is made.
  const std::time_t age = std::time(nullptr) - status.st_mtim.tv_sec;
  const LockState use = age > 10 ? lock_state_of(file.get()) : LockState::held;
  return use == LockState::idle || (use == LockState::unknown && age > kUnusedSeconds);
}

}  // namespace

std::string temporary_name() {
  return fmt::format("{}{}-{:08x}", kPrefix, owner_tag(), std::random_device()());
}

void remove_abandoned_files(const fs::path& folder) {
  for (const fs::path& path : list_folder(folder)) {
    if (path.filename().string().starts_with(kPrefix) && is_abandoned(path)) ::unlink(path.c_str());
  }
}

TemporaryFile::TemporaryFile(fs::path folder)
    : folder_(std::move(folder)),
      file_(::open(folder_.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, 0600)) {
  if (!file_ || ::access(path().c_str(), R_OK) != 0) {
    name_ = folder_ / temporary_name();
    file_ = Descriptor(::open(name_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file_) fail_to(folder_, "store");
  }
  ::flock(file_.get(), LOCK_SH | LOCK_NB);
}

TemporaryFile::~TemporaryFile() {
  if (!name_.empty()) ::unlink(name_.c_str());
}

fs::path TemporaryFile::path() const {
  return name_.empty() ? fs::path(fmt::format("/proc/self/fd/{}", file_.get())) : name_;
}

void TemporaryFile::require_room(std::int64_t bytes) const {
  struct statvfs disk {};
  // Some file systems give no size at all.
  if (::fstatvfs(file_.get(), &disk) != 0 || disk.f_blocks == 0) return;
  const auto room = static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize);
  if (room >= bytes || room < 0) return;
  fail(folder_, fmt::format("the prepared data takes {}, and {} is free", format_bytes(bytes),
                            format_bytes(room)));
}

void TemporaryFile::write_at(std::int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(file_.get(), bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to(folder_, "write");
    bytes = bytes.subspan(static_cast<std::size_t>(count));
    offset += count;
  }
}

void TemporaryFile::start_writeback(std::int64_t offset, std::int64_t size) {
  if (!may_be_shared_between_hosts(file_.get())) return;
  // Only whole pages, since a write to one that is on its way to the disk may have to wait.
  constexpr std::int64_t kPage = 4096;
  const std::int64_t start = offset / kPage * kPage;
  const std::int64_t end = (offset + size) / kPage * kPage;
  if (end > start) ::sync_file_range(file_.get(), start, end - start, SYNC_FILE_RANGE_WRITE);
}

void TemporaryFile::read_at(std::int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pread(file_.get(), bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count == 0) errno = EIO;
    if (count <= 0) fail_to(folder_, "read");
    bytes = bytes.subspan(static_cast<std::size_t>(count));
    offset += count;
  }
}

void TemporaryFile::publish(const std::filesystem::path& name) {
  if (may_be_shared_between_hosts(file_.get()) && ::fdatasync(file_.get()) != 0 && errno != EINVAL)
    fail_to(folder_, "write");
  if (name_.empty()) {
    // Only a rename can replace a file.
    const fs::path passing = folder_ / temporary_name();
    if (::linkat(AT_FDCWD, path().c_str(), AT_FDCWD, passing.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_to(folder_, "store");
    }
    name_ = passing;
  }
  if (std::rename(name_.c_str(), name.c_str()) != 0) fail_to(folder_, "store");
  name_.clear();
}

}  // namespace gpurun
