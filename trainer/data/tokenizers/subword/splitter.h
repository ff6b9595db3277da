#pragma once

#include <functional>
#include <string_view>

namespace gpurun::subword {

/// A part of a text, never empty.
struct Piece {
  std::string_view text;
  bool first = false;  ///< Whether the whole text starts with it.
};
using TakePiece = std::function<void(Piece)>;

/// What becomes of a delimiter.
enum class Behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

/// Cuts a piece at delimiters that it is told of in order.
class Splitter {
 public:
  /// With `invert`, the delimiters are what lies between the matches.
  Splitter(Piece piece, Behavior behavior, const TakePiece& take, bool invert = false)
      : piece_(piece), behavior_(behavior), take_(take), invert_(invert) {}

  void match(std::size_t start, std::size_t end) {
    if (start > end_) add(start, invert_);
    add(end, !invert_);
  }

  void finish() {
    if (end_ < piece_.text.size()) add(piece_.text.size(), invert_);
    flush();
  }

 private:
  /// Whether the next stretch belongs to the one before it.
  [[nodiscard]] bool joins(bool delimiter) const {
    if (behavior_ == Behavior::merged_with_previous) return delimiter && !after_delimiter_;
    if (behavior_ == Behavior::merged_with_next) return !delimiter && after_delimiter_;
    return behavior_ == Behavior::contiguous && delimiter == after_delimiter_;
  }

  void add(std::size_t end, bool delimiter) {
    if (!joins(delimiter)) flush();
    end_ = end;
    if (delimiter && behavior_ == Behavior::removed) start_ = end;
    after_delimiter_ = delimiter;
  }

  void flush() {
    if (end_ > start_) {
      take_({piece_.text.substr(start_, end_ - start_), piece_.first && start_ == 0});
    }
    start_ = end_;
  }

  Piece piece_;
  Behavior behavior_;
  const TakePiece& take_;
  bool invert_;
  std::size_t start_ = 0;  ///< With `end_`, what has been seen and not handed on.
  std::size_t end_ = 0;
  bool after_delimiter_ = false;
};

}  // namespace gpurun::subword
