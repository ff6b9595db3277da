#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/text/text_decoder.h"
#include "trainer/data/sources/byte_stream.h"

namespace gpurun {

/// The most bytes in a line of text, or in a row of a table.
inline constexpr std::size_t kLongestRow = 16U << 20U;

/// The text of a file, as `TextDecoder` gives it.
class TextStream {
 public:
  TextStream(const std::filesystem::path& path, const std::string& encoding);

  /// Fills `buffer`, or less of it at the end.
  std::size_t read(std::span<char> buffer);
  /// Refuses some of that text, which lies at `where`, if it holds what could not be decoded.
  void require_text(std::string_view text, const std::string& where) const;
  /// The first few bytes, not decoded.
  [[nodiscard]] std::string_view start() const { return start_; }
  [[nodiscard]] const ByteStream& bytes() const { return bytes_; }

 private:
  ByteStream bytes_;
  std::string start_;
  TextDecoder decoder_;
  std::string raw_;   ///< Read, and not yet decoded.
  std::string text_;  ///< Decoded, and not yet given out.
  bool ended_ = false;
};

/// The text of a file that is one example, as UTF-8 and without the space around it.
[[nodiscard]] std::string read_text_file(const std::filesystem::path& path,
                                         const std::string& encoding);

/// Every line of a file, the blank ones too.
class LineReader {
 public:
  LineReader(const std::filesystem::path& path, const std::string& encoding);
  /// Valid until the next call.
  std::optional<std::string_view> next();

 private:
  [[nodiscard]] std::string where() const;
  void refill();

  TextStream stream_;
  std::string buffer_;
  std::size_t at_ = 0;
  bool ended_ = false;
  std::int64_t line_ = 0;
};

}  // namespace gpurun
