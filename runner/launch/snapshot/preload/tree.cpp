#include "runner/launch/snapshot/preload/tree.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace gpurun::preload {
namespace {

using snapshot::key_of;

/// Set before `main`. Until then, and without a snapshot, every path is left as it is.
struct {
  const char* folder = nullptr;
  const char* run = "";
  const std::uint64_t* keys = nullptr;
  std::size_t count = 0;
} the_snapshot;

class KeptErrno {
 public:
  KeptErrno() = default;
  KeptErrno(const KeptErrno&) = delete;
  KeptErrno& operator=(const KeptErrno&) = delete;
  ~KeptErrno() { errno = value_; }

 private:
  int value_ = errno;
};

int open_at(int at, const char* path, int flags) {
  return static_cast<int>(::syscall(SYS_openat, at, path, flags | O_CLOEXEC, 0600));
}

void close_file(int file) {
  if (file >= 0) ::syscall(SYS_close, file);
}

[[gnu::constructor]] void load() {
  const KeptErrno kept;
  const char* folder = std::getenv(snapshot::kVariable);
  const char* run = std::getenv("GPURUN_RUN_DIR");
  if (folder == nullptr) return;
  const int index = open_at(AT_FDCWD, Path().add(folder).add(snapshot::kIndex).text(), O_RDONLY);
  const off_t size = ::lseek(index, 0, SEEK_END);
  void* keys = size > 0 ? ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, index, 0) : MAP_FAILED;
  close_file(index);
  if (keys == MAP_FAILED) return;
  // A program that sets its title overwrites its first environment.
  the_snapshot.folder = ::strdup(folder);
  if (run != nullptr) the_snapshot.run = ::strdup(Path().add(run).name());
  the_snapshot.keys = static_cast<const std::uint64_t*>(keys);
  the_snapshot.count = size / sizeof(std::uint64_t);
}

bool is_indexed(Kind kind, const char* text, std::size_t size) {
  return std::binary_search(the_snapshot.keys, the_snapshot.keys + the_snapshot.count,
                            key_of(kind, text, size));
}

bool is_indexed(Kind kind, const Path& path) { return is_indexed(kind, path.text(), path.size()); }

/// The mark of the first `size` bytes of the path.
const char* mark_of(Kind kind, const Path& path, std::size_t size, Path& mark) {
  mark.cut(0);
  mark.add(the_snapshot.folder).add(snapshot::kMarks);
  mark.add_number(key_of(kind, path.text(), size), 16);
  if (kind == Kind::code) mark.add("-").add(the_snapshot.run);
  return mark.text();
}

void create(const char* file) { close_file(open_at(AT_FDCWD, file, O_WRONLY | O_CREAT)); }

/// Most paths fail this, at the cost of one hash.
bool may_be_held(const char* path) {
  if (the_snapshot.count == 0 || path == nullptr) return false;
  std::size_t end = std::strlen(path);
  while (end > 0 && path[end - 1] == '/') --end;
  std::size_t start = end;
  while (start > 0 && path[start - 1] != '/') --start;
  const bool is_dot = end == start + 1 && path[start] == '.';
  return is_dot || is_indexed(Kind::name, path + start, end - start);
}

/// With the links in its folder resolved. False if there is no such folder.
bool make_real(int at, const char* path, Path& real) {
  real.cut(0);
  const char* name = path + (real.add(path).name() - real.text());
  real.cut(name - path);
  const int folder = open_at(at, real.add(".").text(), O_PATH | O_DIRECTORY);
  const bool found = folder >= 0 && real.locate(folder);
  close_file(folder);
  real.follow(name);
  return found;
}

bool make_absolute(int at, const char* path, Path& absolute) {
  absolute.cut(0);
  if (*path != '/' && !absolute.locate(at)) return false;
  absolute.follow(path);
  return true;
}

/// With all links resolved. False if there is no such file.
bool make_canonical(int at, const char* path, Path& canonical) {
  canonical.cut(0);
  const int file = open_at(at, path, O_PATH);
  const bool found = file >= 0 && canonical.locate(file);
  close_file(file);
  return found;
}

/// Whether the program has written this file, under whatever name.
bool was_written(int at, const char* path) {
  Path canonical;
  Path mark;
  return make_canonical(at, path, canonical) &&
         (exists(mark_of(Kind::code, canonical, canonical.size(), mark)) ||
          exists(mark_of(Kind::configuration, canonical, canonical.size(), mark)));
}

bool holds_any(const Path& path) { return holds_file(path) || holds(Kind::folder, path); }

}  // namespace

bool exists(const char* path) {
  const KeptErrno kept;
  struct stat status {};
  return ::syscall(SYS_newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

bool holds(Kind kind, const Path& path) {
  if (!is_indexed(kind, path)) return false;
  Path mark;
  // A folder that the program has moved or removed takes all within it along.
  for (std::size_t size = 1; size < path.size(); ++size) {
    if (path.text()[size] == '/' && exists(mark_of(Kind::folder, path, size, mark))) return false;
  }
  return !exists(mark_of(kind, path, path.size(), mark));
}

bool holds_file(const Path& path) {
  return holds(Kind::code, path) || holds(Kind::configuration, path);
}

bool is_module(const Path& path) {
  return path.size() > 3 && std::strcmp(path.text() + path.size() - 3, ".py") == 0;
}

bool was_added(const Path& path) {
  Path mark;
  return exists(mark_of(Kind::added, path, path.size(), mark));
}

bool find(int at, const char* path, Path& original) {
  if (!may_be_held(path)) return false;
  const KeptErrno kept;
  // A folder on the way may be gone, or be a link that now leads elsewhere.
  const auto is_held_as = [&](const auto spell) {
    return spell(at, path, original) && holds_any(original);
  };
  const bool climbs = std::strstr(path, "..") != nullptr && make_real(at, path, original);
  const bool held = (!climbs && is_held_as(make_absolute)) || is_held_as(make_real);
  return held && !was_written(at, path);
}

const char* copy_of(const Path& original, Path& copy) {
  copy.cut(0);
  return copy.add(the_snapshot.folder).add(snapshot::kCopies).add(original.text()).text();
}

const char* to_read(int at, const char* path, Path& copy, bool follows) {
  Path original;
  if (!find(at, path, original)) return path;
  if (is_indexed(Kind::folder, original) && exists(original.text())) return path;
  const KeptErrno kept;
  char target = 0;
  if (!follows && ::syscall(SYS_readlinkat, at, path, &target, 1) > 0) return path;
  return copy_of(original, copy);
}

void note_use() {
  static std::atomic<bool> noted = false;
  if (noted.exchange(true)) return;
  const KeptErrno kept;
  Path mark;
  mark.add(the_snapshot.folder).add(snapshot::kMarks).add(snapshot::kUsed);
  create(mark.add("-").add(the_snapshot.run).text());
}

void note_change(int at, const char* path) {
  if (the_snapshot.count == 0) return;
  Path original;
  if (!is_module(original.add(path)) && !may_be_held(path)) return;
  const KeptErrno kept;
  Path mark;
  for (const auto spell : {make_absolute, make_real, make_canonical}) {
    if (!spell(at, path, original)) continue;
    const std::size_t size = original.size();
    for (const Kind kind : {Kind::folder, Kind::code, Kind::configuration}) {
      if (is_indexed(kind, original)) create(mark_of(kind, original, size, mark));
    }
    // A link that the snapshot holds may lead to it.
    if (spell == make_canonical) create(mark_of(Kind::code, original, size, mark));
    if (is_module(original) &&
        is_indexed(Kind::folder, original.text(), original.name() - original.text() - 1)) {
      create(mark_of(Kind::added, original, size, mark));
    }
  }
}

bool restore_parent(int at, const char* path) {
  if (the_snapshot.count == 0) return false;
  const KeptErrno kept;
  Path parent;
  if (!make_absolute(at, path, parent) || !holds(Kind::folder, parent.go_up())) return false;
  if (exists(parent.text())) return false;
  Path above;
  for (std::size_t size = 1; size <= parent.size(); ++size) {
    if (size < parent.size() && parent.text()[size] != '/') continue;
    above.cut(0);
    ::syscall(SYS_mkdirat, AT_FDCWD, above.add(parent.text(), size).text(), 0777);
  }
  return true;
}

}  // namespace gpurun::preload
