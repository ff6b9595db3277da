#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>

// A template is a downloaded file, so all that it can ask for has a bound.
namespace gpurun::jinja {

constexpr std::size_t kMaxSourceBytes = 256 << 10;
constexpr std::size_t kMaxTextBytes = 8 << 20;
constexpr std::size_t kMaxItems = 100'000;
/// Of whatever is searched from end to end: a name, a key, a mapping's keys, a call's arguments.
constexpr std::size_t kMaxShort = 256;
constexpr int kMaxNesting = 48;  ///< Of brackets and blocks, and of lists in lists.
constexpr int kMaxDepth =
    250;  ///< Of the syntax tree, where `a + b + c` is two deep, and of calls.
/// Work is counted in bytes read or written. A step, or an item of a list, counts as this many.
constexpr std::size_t kStep = 64;
constexpr std::size_t kMaxWork = kStep << 20;

/// Why a template cannot be rendered. `ChatTemplate` adds the place.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The template's own `raise_exception`.
struct Raised : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn]] inline void unsupported(const std::string& what) {
  throw Refusal(what + " is not supported");
}

inline void check_limit(std::size_t count, std::size_t limit, const char* what) {
  if (count > limit) throw Refusal("it has more than " + std::to_string(limit) + " " + what);
}

class Budget {
 public:
  explicit Budget(std::size_t work) : left_(work) {}

  void spend(std::size_t work) {
    if (work > left_) throw Refusal("it takes too many steps");
    left_ -= work;
  }

 private:
  std::size_t left_;
};

/// Counts one level of recursion for as long as it lives.
class Level {
 public:
  Level(int& depth, int limit) : depth_(depth) {
    check_limit(depth + 1, limit, "levels of nesting");
    ++depth_;
  }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  ~Level() { --depth_; }

 private:
  int& depth_;
};

}  // namespace gpurun::jinja
