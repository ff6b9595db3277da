#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/core/descriptor.h"
#include "common/core/error.h"
#include "common/core/notice.h"
#include "common/text/text_decoder.h"
#include "trainer/data/sources/byte_stream.h"

namespace gpurun {

struct TableLayout;

/// An input as a series of files that can be read without waiting, so that what has come through a
/// pipe is answered while its writer pauses. A pipe is decoded and cut into segments of whole
/// lines, each with a byte-order mark; a file, or a pipe of gzip, is its own one segment.
class SegmentedInput {
 public:
  /// Waits for the first segment.
  SegmentedInput(const std::filesystem::path& input, const std::string& encoding);

  /// The file with the current segment. It is the same path for all of them.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// As the user knows the input.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool is_last() const { return !pipe_ || (ended_ && rest_.empty()); }
  [[nodiscard]] bool has_one_line() const;
  /// Whether the writer has paused.
  [[nodiscard]] bool would_wait() const;

  /// Waits for more lines, and adds them to this segment.
  void extend();
  /// Waits for the next segment, which starts with the first `repeated_lines` of this one.
  void advance(std::int64_t repeated_lines);
  /// Leaves a last row whose quoted cell is still open, and blank lines that may be rows, for the
  /// next segment.
  void end_with_a_row(const TableLayout& layout);

  /// With the input's name and line in place of the segment's.
  [[nodiscard]] Error relocated(const Error& error) const;
  [[nodiscard]] Notice relocated(Notice notice) const;

 private:
  void receive();
  void take_lines(std::chrono::milliseconds pause);
  void write_segment(std::string_view ending = "");
  [[nodiscard]] std::string relocated(std::string text, const std::string& own_name) const;

  std::filesystem::path path_;
  std::string name_;
  std::shared_ptr<PipeInput> pipe_;  ///< None if the input is one segment.
  Descriptor file_;
  std::size_t received_ = 0;
  bool ended_ = false;
  std::optional<TextDecoder> decoder_;
  std::string raw_;  ///< Received, and not yet decoded.
  std::string segment_;
  std::string rest_;            ///< Received, but in no segment yet.
  std::size_t held_bytes_ = 0;  ///< At the start of `rest_`: lines that a segment has given back.
  std::int64_t dropped_lines_ = 0;
};

}  // namespace gpurun
