#include "runner/launch/snapshot/preload/path.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

namespace gpurun::preload {

const char* Path::name() const {
  const char* slash = std::strrchr(text_, '/');
  return slash != nullptr ? slash + 1 : text_;
}

Path& Path::add(const char* text, std::size_t size) {
  too_long_ = too_long_ || size_ + size >= sizeof(text_);
  if (!too_long_) std::memcpy(text_ + size_, text, size);
  cut(too_long_ ? 0 : size_ + size);
  return *this;
}

Path& Path::add(const char* text) { return add(text, std::strlen(text)); }

Path& Path::add_number(std::uint64_t number, unsigned base) {
  if (number >= base) add_number(number / base, base);
  return add(&"0123456789abcdef"[number % base], 1);
}

Path& Path::follow(const char* relative) {
  while (*relative != '\0') {
    const std::size_t size = std::strcspn(relative, "/");
    if (size == 2 && std::strncmp(relative, "..", 2) == 0) {
      go_up();
    } else if (size > 1 || (size == 1 && *relative != '.')) {
      add("/").add(relative, size);
    }
    relative += size > 0 ? size : 1;
  }
  return *this;
}

Path& Path::go_up() {
  cut(name() > text_ ? name() - text_ - 1 : 0);
  return *this;
}

void Path::cut(std::size_t size) {
  size_ = size;
  text_[size] = '\0';
}

bool Path::locate(int folder) {
  long size = 0;
  if (folder == AT_FDCWD) {
    size = ::syscall(SYS_getcwd, text_, sizeof(text_)) - 1;
  } else {
    cut(0);
    add("/proc/self/fd/").add_number(folder, 10);
    size = ::syscall(SYS_readlinkat, AT_FDCWD, text_, text_, sizeof(text_) - 1);
  }
  cut(size > 1 ? size : 0);  // The root is the empty path.
  return size > 0;
}

}  // namespace gpurun::preload
