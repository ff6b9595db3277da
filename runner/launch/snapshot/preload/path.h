#pragma once

#include <climits>
#include <cstddef>
#include <cstdint>

namespace gpurun::preload {

/// A path on the stack, since the library also runs within `malloc` and after `vfork`. One that
/// would be too long becomes empty and stays so, and thereby names nothing.
class Path {
 public:
  Path() { text_[0] = '\0'; }

  [[nodiscard]] const char* text() const { return text_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  /// What follows the last slash.
  [[nodiscard]] const char* name() const;

  Path& add(const char* text, std::size_t size);
  Path& add(const char* text);
  Path& add_number(std::uint64_t number, unsigned base);
  /// Goes on along `relative`, taking `.` and `..` by the text alone.
  Path& follow(const char* relative);
  Path& go_up();
  void cut(std::size_t size);

  /// Becomes the path of an open folder, or with AT_FDCWD of the current one.
  [[nodiscard]] bool locate(int folder);

 private:
  char text_[PATH_MAX];
  std::size_t size_ = 0;
  bool too_long_ = false;
};

}  // namespace gpurun::preload
