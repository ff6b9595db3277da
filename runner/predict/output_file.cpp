#include "runner/predict/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "common/core/error.h"
#include "common/core/files.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

bool is_standard_output(const struct stat& file) {
  struct stat status {};
  return ::fstat(STDOUT_FILENO, &status) == 0 && status.st_dev == file.st_dev &&
         status.st_ino == file.st_ino;
}

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

}  // namespace

OutputFile::OutputFile(const fs::path& path, const std::function<bool(const fs::path&)>& is_input) {
  const bool named = !path.empty() && path != "-";
  name_ = named ? path.string() : "standard output";
  struct stat status {};
  const bool exists =
      (named ? ::stat(path.c_str(), &status) : ::fstat(STDOUT_FILENO, &status)) == 0;
  if (exists && S_ISREG(status.st_mode) && is_input(named ? path : "/proc/self/fd/1")) {
    refuse_key(name_, "the predictions would overwrite a file that they are made from",
               "name another file with -o; --keep copies columns of the input into it");
  }
  if (!named || (exists && is_standard_output(status))) return;

  if (exists && !S_ISREG(status.st_mode)) {
    file_ = Descriptor(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!file_) throw_errno(name_, "write to it", Fault::invalid_job);
    return;
  }
  if (!path.has_filename()) refuse_key(name_, "this names a folder", "name a file");
  if (exists && ::access(path.c_str(), W_OK) != 0) {
    throw_errno(name_, "write to it", Fault::invalid_job);
  }
  destination_ = exists ? fs::canonical(path) : path;
  open_unnamed();
  if (exists) ::fchmod(file_.get(), status.st_mode & 0777);
}

void OutputFile::open_unnamed() {
  const fs::path folder = folder_of(destination_);
  file_ = Descriptor(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666));
  if (file_) return;
  // Network file systems have no O_TMPFILE.
  std::string temporary = (folder / ".gpurun-XXXXXX").string();
  file_ = Descriptor(::mkostemp(temporary.data(), O_CLOEXEC));
  if (!file_) throw_errno(name_, "create the file", Fault::invalid_job);
  ::unlink(temporary.c_str());
}

int OutputFile::descriptor() const { return file_ ? file_.get() : STDOUT_FILENO; }

bool OutputFile::is_terminal() const { return ::isatty(descriptor()) != 0; }

bool OutputFile::write(std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = ::write(descriptor(), text.data(), text.size());
    if (count >= 0) {
      text.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EPIPE || errno == ECONNRESET) {
      return false;
    } else if (errno == EAGAIN) {
      pollfd room{.fd = descriptor(), .events = POLLOUT};
      ::poll(&room, 1, 1000);
    } else if (errno != EINTR) {
      throw_errno(name_, "write");
    }
  }
  return true;
}

void OutputFile::finish() {
  if (destination_.empty()) return;
  if (::fsync(file_.get()) != 0 && errno != EINVAL) throw_errno(name_, "write");
  const std::string own = fmt::format("/proc/self/fd/{}", file_.get());
  // A link cannot replace a file, so it is made beside it.
  const fs::path temporary =
      folder_of(destination_) / fmt::format(".predictions.{}.tmp", ::getpid());
  if (::linkat(AT_FDCWD, own.c_str(), AT_FDCWD, temporary.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    write_atomically(destination_, MappedFile(own, Fault::system).text());
  } else if (std::rename(temporary.c_str(), destination_.c_str()) != 0) {
    const int cause = errno;
    ::unlink(temporary.c_str());
    errno = cause;
    throw_errno(name_, "replace it");
  }
}

}  // namespace gpurun
