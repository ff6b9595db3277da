#include "runner/launch/snapshot/preload/edits.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "runner/launch/snapshot/preload/tree.h"

namespace gpurun::preload {
namespace {

long open_to_read(int at, const char* path) {
  return ::syscall(SYS_openat, at, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

bool have_the_same_bytes(long one, long other) {
  std::array<char, 1024> first{};
  std::array<char, 1024> second{};
  while (true) {
    const long count = ::syscall(SYS_read, one, first.data(), first.size());
    if (count != ::syscall(SYS_read, other, second.data(), second.size())) return false;
    if (count <= 0) return true;
    if (std::memcmp(first.data(), second.data(), count) != 0) return false;
  }
}

void save(long file, const struct stat& status, const Path& original) {
  Path name;
  name.add(original.text()).add(".edited-").add_number(status.st_mtim.tv_sec, 10);
  const long saved = ::syscall(SYS_openat, AT_FDCWD, name.text(),
                               O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, status.st_mode & 0777);
  if (saved < 0) return;
  off_t sent = 0;
  while (::syscall(SYS_sendfile, saved, file, &sent, status.st_size) > 0) {
  }
  ::syscall(SYS_close, saved);
  Path line;
  line.add("gpurun: the program overwrites a file that has changed since its snapshot; see ");
  line.add(name.text()).add("\n");
  ::syscall(SYS_write, STDERR_FILENO, line.text(), line.size());
}

}  // namespace

void save_later_edit(int at, const char* path) {
  Path original;
  if (!find(at, path, original) || !holds_file(original)) return;
  const int error = errno;
  Path buffer;
  const long file = open_to_read(at, path);
  const long copy = open_to_read(AT_FDCWD, copy_of(original, buffer));
  struct stat status {};
  // An empty one has just been opened by another rank.
  if (copy >= 0 && ::syscall(SYS_fstat, file, &status) == 0 && status.st_size > 0 &&
      !have_the_same_bytes(file, copy)) {
    save(file, status, original);
  }
  ::syscall(SYS_close, file);
  ::syscall(SYS_close, copy);
  errno = error;
}

}  // namespace gpurun::preload
