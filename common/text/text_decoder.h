#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace gpurun {

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";  ///< In UTF-8.

/// Turns bytes into UTF-8. They are in the encoding that a byte-order mark shows, else in the one
/// that is named, else in UTF-8.
class TextDecoder {
 public:
  /// `start` is the first bytes. `encoding` is empty, or a name that iconv knows; an Error says if
  /// it is not.
  TextDecoder(std::string_view start, const std::string& encoding);

  /// Whether further bytes could make `start` a byte-order mark, or another one.
  [[nodiscard]] static bool needs_more_than(std::string_view start);
  [[nodiscard]] static bool knows(const std::string& encoding);

  [[nodiscard]] const std::string& encoding() const { return encoding_; }
  /// Whether `decode` would only move the bytes.
  [[nodiscard]] bool is_utf8() const { return !converter_; }
  /// Moves `bytes` to the end of `text`, but for a last character that may go on. What cannot be
  /// decoded comes out as invalid UTF-8, so that the reader, which knows the line, can refuse it.
  void decode(std::string& bytes, std::string& text, bool last);

 private:
  std::string encoding_;
  std::shared_ptr<void> converter_;
};

}  // namespace gpurun
