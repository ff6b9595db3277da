#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "trainer/data/sources/text_stream.h"

namespace gpurun {

inline constexpr std::size_t kMostColumns = 100'000;
/// As a delimiter: a tab, or two or more spaces.
inline constexpr char kWideGaps = '\x1d';

[[nodiscard]] constexpr bool is_aligning(char delimiter) {
  return delimiter == ' ' || delimiter == kWideGaps;
}

/// Cuts a text file into rows of trimmed cells, passing over blank rows.
///
/// Quotes follow RFC 4180. A quote that does not open a cell, or whose partner does not close
/// one even with `\"` as an escape, is plain text. The delimiter ' ' stands for any run of spaces
/// and tabs.
class CsvReader {
 public:
  CsvReader(const std::filesystem::path& path, char delimiter, std::int64_t skipped_lines = 0,
            const std::string& encoding = {});

  /// Says that the rows from here on are data. With `gaps_too`, so is one whose cells are all
  /// empty; in a table of one column, that is a blank line above another row.
  void begin_body(std::size_t columns, bool gaps_too) {
    columns_ = columns;
    gaps_too_ = gaps_too;
  }
  /// Moves to the next row; false at the end of the file.
  bool next();
  /// Valid until the next move.
  [[nodiscard]] std::span<const std::string_view> cells() const { return row_; }
  /// One of those as it is written, with the spaces around it. An empty one stays so.
  [[nodiscard]] std::string_view untrimmed(std::string_view cell) const;
  /// The line on which the row starts, from 1.
  [[nodiscard]] std::int64_t line() const { return line_; }
  /// "houses.csv:17"
  [[nodiscard]] std::string where() const;
  /// The first line of a quoted cell that may be two stray quotes with rows between them, or 0.
  [[nodiscard]] std::int64_t doubtful_line() const { return doubtful_line_; }
  [[nodiscard]] bool starts_with_quote() const { return starts_with_quote_; }
  /// Whether blank rows were passed over just before this one.
  [[nodiscard]] bool follows_blank() const { return follows_blank_; }
  /// All that follows this row, if that is little.
  [[nodiscard]] std::optional<std::string_view> short_rest() const {
    if (!exhausted_ || end_ - at_ >= kShortRest) return std::nullopt;
    return std::string_view(at_, end_);
  }
  [[nodiscard]] const ByteStream& bytes() const { return stream_.bytes(); }

 private:
  static constexpr std::ptrdiff_t kShortRest = 2048;

  void refill();
  [[noreturn]] void refuse_long_row();
  void skip_line();
  bool read_row();
  /// The quick way, for a row whose quotes, if any, enclose whole cells with no delimiter, quote or
  /// line end in them. Returns the row's end, or null if it is not such a row.
  const char* cut_simple_row(bool& is_ascii);
  /// These return the end of the row or cell, or null if the buffer ends before that is certain.
  const char* cut_row(bool quotes_span_lines);
  const char* cut_cell(const char* at, bool quotes_span_lines);
  /// As those, but `at` itself if the quote there is plain text.
  const char* cut_quoted_cell(const char* at, bool quotes_span_lines, char escape);
  [[nodiscard]] const char* after_spaces(const char* at) const;
  [[nodiscard]] bool is_stack_of_rows(std::string_view row) const;
  void pass_line_end(const char* at);
  void unescape_cells();

  TextStream stream_;
  char delimiter_;
  std::array<bool, 256> ends_cell_{};
  std::vector<char> buffer_;
  const char* at_ = nullptr;
  const char* end_ = nullptr;  ///< A '\n' lies there, so that scans need no bounds check.
  bool exhausted_ = false;
  std::span<const std::string_view> row_;       ///< In one of the next two.
  std::vector<std::string_view> simple_cells_;  ///< With room to spare.
  std::vector<std::string_view> cells_;
  std::vector<std::pair<std::size_t, char>> escaped_;  ///< Cells, and what escapes their quotes.
  std::size_t columns_ = 0;
  bool gaps_too_ = false;
  bool spans_lines_ = false;
  bool follows_blank_ = false;
  bool starts_with_quote_ = false;
  std::int64_t line_ = 0;
  std::int64_t next_line_ = 1;
  std::int64_t doubtful_line_ = 0;
};

}  // namespace gpurun
