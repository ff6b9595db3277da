// The C library's functions that take a path. Those that read get the copy; those that write get
// the original, which counts from then on.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "runner/launch/snapshot/preload/hook.h"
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

/// Called before the program overwrites `path`. It has seen the copy, so what somebody has put into
/// the real file since would be lost. Such a file is first saved beside itself.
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

bool has_failed(int result) { return result < 0; }
bool has_failed(const FILE* result) { return result == nullptr; }

/// The program has seen the folders of the snapshot, so it may count on one that is gone.
auto in_folder(int at, const char* path, const auto& call) {
  const auto result = call();
  return has_failed(result) && errno == ENOENT && restore_parent(at, path) ? call() : result;
}

auto noting(int at, const char* path, auto result) {
  if (!has_failed(result)) note_change(at, path);
  return result;
}

auto open_file(int at, const char* path, int flags, const auto& open) {
  if ((flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC)) != 0) {
    // O_TMPFILE names a folder, which it does not change.
    if ((flags & O_DIRECTORY) != 0) return open(path);
    if ((flags & O_APPEND) == 0) save_later_edit(at, path);
    return noting(at, path, in_folder(at, path, [&] { return open(path); }));
  }
  Path copy;
  const char* chosen = to_read(at, path, copy, (flags & O_NOFOLLOW) == 0);
  if (chosen != path) note_use();
  return open(chosen);
}

int flags_of(const char* mode) {
  if (*mode == 'a') return O_RDWR | O_APPEND;
  return *mode == 'r' && std::strchr(mode, '+') == nullptr ? O_RDONLY : O_RDWR;
}

int look(int at, const char* path, int flags, const auto& call) {
  Path copy;
  return call(to_read(at, path, copy, (flags & AT_SYMLINK_NOFOLLOW) == 0));
}

/// Programs that were built before glibc 2.33 ask by names that later ones may hide from dlsym.
int old_stat(int at, const char* path, void* status, int flags) {
  return look(at, path, flags, [&](const char* chosen) {
    return static_cast<int>(::syscall(SYS_newfstatat, at, chosen, status, flags));
  });
}

int moved(int from_at, const char* from, int to_at, const char* to, const auto& rename) {
  save_later_edit(to_at, to);
  return noting(from_at, from, noting(to_at, to, in_folder(to_at, to, rename)));
}

using Open = int (*)(const char*, int, ...);
using OpenAt = int (*)(int, const char*, int, ...);

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-reserved-identifier)

// `FORWARD(name, (parameters), result)` defines a hook in which `next` is the function behind it.
#define FORWARD_AS(Function, Result, name, parameters, ...) \
  GPURUN_HOOK(Result, name, parameters) {                   \
    const auto next = GPURUN_NEXT_AS(Function, name);       \
    return __VA_ARGS__;                                     \
  }
#define FORWARD(name, parameters, ...) \
  FORWARD_AS(decltype(&hook_##name), int, name, parameters, __VA_ARGS__)

// Each of these exists with and without `64` in its name.
#define FORWARD_SIZED(bits)                                                                      \
  FORWARD_AS(Open, int, open##bits, (const char* path, int flags, mode_t mode),                  \
             open_file(AT_FDCWD, path, flags, [&](auto p) { return next(p, flags, mode); }))     \
  FORWARD_AS(OpenAt, int, openat##bits, (int at, const char* path, int flags, mode_t mode),      \
             open_file(at, path, flags, [&](auto p) { return next(at, p, flags, mode); }))       \
  FORWARD(__open##bits##_2, (const char* path, int flags),                                       \
          open_file(AT_FDCWD, path, flags, [&](auto p) { return next(p, flags); }))              \
  FORWARD(__openat##bits##_2, (int at, const char* path, int flags),                             \
          open_file(at, path, flags, [&](auto p) { return next(at, p, flags); }))                \
  FORWARD(creat##bits, (const char* path, mode_t mode),                                          \
          open_file(AT_FDCWD, path, O_WRONLY, [&](auto p) { return next(p, mode); }))            \
  FORWARD_AS(decltype(&hook_fopen##bits), FILE*, fopen##bits,                                    \
             (const char* path, const char* mode),                                               \
             open_file(AT_FDCWD, path, flags_of(mode), [&](auto p) { return next(p, mode); }))   \
  FORWARD(truncate##bits, (const char* path, off_t size),                                        \
          noting(AT_FDCWD, path, next(path, size)))                                              \
  FORWARD(stat##bits, (const char* path, void* status),                                          \
          look(AT_FDCWD, path, 0, [&](auto p) { return next(p, status); }))                      \
  FORWARD(lstat##bits, (const char* path, void* status),                                         \
          look(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, [&](auto p) { return next(p, status); }))    \
  FORWARD(fstatat##bits, (int at, const char* path, void* status, int flags),                    \
          look(at, path, flags, [&](auto p) { return next(at, p, status, flags); }))             \
  GPURUN_HOOK(int, __xstat##bits, (int, const char* path, void* status)) {                       \
    return old_stat(AT_FDCWD, path, status, 0);                                                  \
  }                                                                                              \
  GPURUN_HOOK(int, __lxstat##bits, (int, const char* path, void* status)) {                      \
    return old_stat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);                                \
  }                                                                                              \
  GPURUN_HOOK(int, __fxstatat##bits, (int, int at, const char* path, void* status, int flags)) { \
    return old_stat(at, path, status, flags);                                                    \
  }

FORWARD_SIZED()
FORWARD_SIZED(64)

FORWARD(statx, (int at, const char* path, int flags, unsigned mask, void* status),
        look(at, path, flags, [&](auto p) { return next(at, p, flags, mask, status); }))
FORWARD(access, (const char* path, int mode),
        look(AT_FDCWD, path, 0, [&](auto p) { return next(p, mode); }))
FORWARD(eaccess, (const char* path, int mode),
        look(AT_FDCWD, path, 0, [&](auto p) { return next(p, mode); }))
FORWARD(euidaccess, (const char* path, int mode),
        look(AT_FDCWD, path, 0, [&](auto p) { return next(p, mode); }))
FORWARD(faccessat, (int at, const char* path, int mode, int flags),
        look(at, path, flags, [&](auto p) { return next(at, p, mode, flags); }))

FORWARD(unlink, (const char* path), noting(AT_FDCWD, path, next(path)))
FORWARD(remove, (const char* path), noting(AT_FDCWD, path, next(path)))
FORWARD(rmdir, (const char* path), noting(AT_FDCWD, path, next(path)))
FORWARD(unlinkat, (int at, const char* path, int flags), noting(at, path, next(at, path, flags)))
FORWARD(rename, (const char* from, const char* to),
        moved(AT_FDCWD, from, AT_FDCWD, to, [&] { return next(from, to); }))
FORWARD(renameat, (int from_at, const char* from, int to_at, const char* to),
        moved(from_at, from, to_at, to, [&] { return next(from_at, from, to_at, to); }))
FORWARD(renameat2, (int from_at, const char* from, int to_at, const char* to, unsigned flags),
        moved(from_at, from, to_at, to, [&] { return next(from_at, from, to_at, to, flags); }))
FORWARD(mkdir, (const char* path, mode_t mode),
        in_folder(AT_FDCWD, path, [&] { return next(path, mode); }))
FORWARD(chdir, (const char* path),
        in_folder(AT_FDCWD, Path().add(path).add("/any").text(), [&] { return next(path); }))

// NOLINTEND(bugprone-macro-parentheses, bugprone-reserved-identifier)

}  // namespace gpurun::preload
