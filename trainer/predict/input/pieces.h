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

namespace gpurun {

class PipeInput;
struct Layout;

/// An input as a series of files that can be read without waiting, so that what has come through a
/// pipe is answered while its writer pauses. A pipe is decoded and cut into pieces of whole
/// lines, each with a byte-order mark; a file, or a pipe of gzip, is its own one piece.
class Pieces {
 public:
  /// Waits for the first piece.
  Pieces(const std::filesystem::path& input, const std::string& encoding);

  /// The file with the current piece. It is the same path for all of them.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// As the user knows the input.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool is_last() const { return !pipe_ || (ended_ && rest_.empty()); }
  [[nodiscard]] bool has_one_line() const;
  /// Whether the writer has paused.
  [[nodiscard]] bool would_wait() const;

  /// Waits for more lines, and adds them to this piece.
  void extend();
  /// Waits for the next piece, which starts with the first `repeated_lines` of this one.
  void advance(std::int64_t repeated_lines);
  /// Leaves a last row whose quoted cell is still open, and blank lines that may be rows, for the
  /// next piece.
  void end_with_a_row(const Layout& layout);

  /// With the input's name and line in place of the piece's.
  [[nodiscard]] Error restated(const Error& error) const;
  [[nodiscard]] Notice restated(Notice notice) const;

 private:
  [[nodiscard]] bool has_data(std::chrono::milliseconds patience) const;
  void receive();
  void take_lines(std::chrono::milliseconds pause);
  void publish(std::string_view ending = "");
  [[nodiscard]] std::string restated(std::string text, const std::string& own_name) const;

  std::filesystem::path path_;
  std::string name_;
  std::shared_ptr<PipeInput> pipe_;  ///< None if the input is one piece.
  Descriptor watched_;
  Descriptor file_;
  std::size_t received_ = 0;
  bool ended_ = false;
  std::optional<TextDecoder> decoder_;
  std::string raw_;  ///< Received, and not yet decoded.
  std::string piece_;
  std::string rest_;            ///< Received, but in no piece yet.
  std::size_t held_bytes_ = 0;  ///< At the start of `rest_`: lines that a piece has given back.
  std::int64_t dropped_lines_ = 0;
};

/// The first bytes of a file, unpacked. Of a pipe that has more, only as many as tell an array or
/// an image from text.
[[nodiscard]] std::string start_of(const std::filesystem::path& input);

}  // namespace gpurun
