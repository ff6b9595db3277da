#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "trainer/data/source/byte_stream.h"

namespace gpurun {

inline constexpr std::string_view kUtf8 = "UTF-8";
inline constexpr std::string_view kWindows1252 = "windows-1252";
inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";  ///< In UTF-8.

/// The encoding of a file that has no byte-order mark, by a name that iconv knows.
struct TextEncoding {
  std::string name{kWindows1252};
  bool stated = false;  ///< If not, it holds only for text that is neither UTF-8 nor UTF-16.
};

/// That which a job states, if it does.
[[nodiscard]] inline TextEncoding stated_encoding(const std::optional<std::string>& name) {
  return name ? TextEncoding{*name, true} : TextEncoding{};
}
/// That of a model's training data, which is empty for the default.
[[nodiscard]] inline TextEncoding presumed_encoding(const std::string& name) {
  return name.empty() ? TextEncoding{} : TextEncoding{name};
}

/// The text of a file as UTF-8. Bytes that cannot be decoded come out as invalid UTF-8, so that
/// the reader, which knows the line, can report them.
class TextStream {
 public:
  explicit TextStream(const std::filesystem::path& path, TextEncoding encoding = {});
  TextStream(const TextStream&) = delete;
  TextStream& operator=(const TextStream&) = delete;
  ~TextStream();

  /// Fills `buffer`, or less of it at the end.
  std::size_t read(std::span<char> buffer);
  /// Empty while all that has been read is ASCII.
  [[nodiscard]] const std::string& encoding() const { return encoding_; }
  /// The first few bytes, not decoded.
  [[nodiscard]] std::string_view start() const { return start_; }
  [[nodiscard]] const ByteStream& bytes() const { return bytes_; }

 private:
  struct Converter;
  std::size_t read_some(std::span<char> buffer);
  void top_up();
  void settle(std::string_view encoding);
  void convert();

  ByteStream bytes_;
  TextEncoding presumed_;
  std::string encoding_;
  std::string start_;
  std::string raw_;  ///< Read ahead, and not yet decoded.
  std::unique_ptr<Converter> converter_;
  std::string converted_;
};

}  // namespace gpurun
