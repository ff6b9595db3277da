#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/source/byte_stream.h"

namespace gpurun {

inline constexpr std::size_t kLongestRow = 16U << 20U;  ///< In bytes.
inline constexpr std::size_t kMostColumns = 100'000;

/// Cuts a UTF-8 file into rows of trimmed cells, passing over blank rows.
///
/// Quotes follow RFC 4180. A quote that does not open a cell, or whose partner does not close
/// one, is plain text. The delimiter ' ' stands for any run of spaces and tabs.
class RowReader {
 public:
  RowReader(const std::filesystem::path& path, char delimiter, std::int64_t skipped_lines = 0);

  /// Moves to the next row; false at the end of the file.
  bool next();
  /// Valid until the next move.
  [[nodiscard]] std::span<const std::string_view> cells() const { return cells_; }
  /// The line on which the row starts, from 1.
  [[nodiscard]] std::int64_t line() const { return line_; }
  /// "houses.csv:17"
  [[nodiscard]] std::string where() const;
  /// The first line of a quoted cell that may be two stray quotes with rows between them, or 0.
  [[nodiscard]] std::int64_t doubtful_line() const { return doubtful_line_; }

 private:
  void refill();
  void skip_line();
  bool read_row();
  /// These return the end of the row or cell, or null if the buffer ends before that is certain.
  const char* cut_row(bool quotes_span_lines);
  const char* cut_cell(const char* at, bool quotes_span_lines);
  /// As those, but `at` itself if the quote there is plain text.
  const char* cut_quoted_cell(const char* at, bool quotes_span_lines);
  [[nodiscard]] const char* after_spaces(const char* at) const;
  [[nodiscard]] bool is_stack_of_rows(std::string_view row) const;
  void check_text(std::string_view row) const;
  void pass_line_end(const char* at);
  void unescape_cells();

  ByteStream stream_;
  char delimiter_;
  std::array<bool, 256> ends_cell_{};
  std::vector<char> buffer_;
  const char* at_ = nullptr;
  const char* end_ = nullptr;  ///< A '\n' lies there, so that scans need no bounds check.
  bool exhausted_ = false;
  std::vector<std::string_view> cells_;
  std::vector<std::size_t> escaped_;  ///< The cells that hold doubled quotes.
  bool spans_lines_ = false;
  std::int64_t line_ = 0;
  std::int64_t next_line_ = 1;
  std::int64_t doubtful_line_ = 0;
};

}  // namespace gpurun
