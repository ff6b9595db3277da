#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "common/text/text_decoder.h"
#include "trainer/data/source/byte_stream.h"

namespace gpurun {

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

}  // namespace gpurun
