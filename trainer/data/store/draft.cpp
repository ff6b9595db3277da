#include "trainer/data/store/draft.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "trainer/core/error.h"

namespace gpurun {
namespace {

[[noreturn]] void fail(const std::filesystem::path& draft, std::string_view action) {
  const std::string reason = std::generic_category().message(errno);
  throw Error(Diagnosis{.fault = Fault::system,
                        .where = draft.parent_path().string(),
                        .cause = fmt::format("cannot {} the prepared data: {}", action, reason),
                        .remedy = "set XDG_CACHE_HOME to a writable folder with enough room"});
}

}  // namespace

Draft::Draft(const std::filesystem::path& folder) {
  std::string name = (folder / kDraftPrefix).string() + "XXXXXX";
  file_ = Descriptor(::mkostemp(name.data(), O_CLOEXEC));
  if (!file_) fail(name, "store");
  path_ = name;
  // Where the file system has no locks, the cache goes by a draft's age alone.
  ::flock(file_.get(), LOCK_SH | LOCK_NB);
}

Draft::~Draft() {
  if (!path_.empty()) ::unlink(path_.c_str());
}

void Draft::write_at(std::int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(file_.get(), bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail(path_, "write");
    bytes = bytes.subspan(static_cast<std::size_t>(count));
    offset += count;
  }
}

void Draft::read_at(std::int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pread(file_.get(), bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count == 0) errno = EIO;
    if (count <= 0) fail(path_, "read");
    bytes = bytes.subspan(static_cast<std::size_t>(count));
    offset += count;
  }
}

void Draft::publish(const std::filesystem::path& name, std::int64_t modified_seconds) {
  if (::fdatasync(file_.get()) != 0 && errno != EINVAL) fail(path_, "write");
  const std::array<timespec, 2> times = {{{.tv_nsec = UTIME_NOW}, {.tv_sec = modified_seconds}}};
  // If this fails, readers check the whole content.
  ::futimens(file_.get(), times.data());
  if (std::rename(path_.c_str(), name.c_str()) != 0) fail(path_, "store");
  path_.clear();
}

}  // namespace gpurun
