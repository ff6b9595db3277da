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

#include "trainer/data/sources/csv/layout.h"
#include "trainer/data/sources/table/row_reader.h"
#include "trainer/data/sources/text_stream.h"

namespace gpurun {

/// Cuts a text file into rows of trimmed cells, passing over blank rows.
///
/// Quotes follow RFC 4180. A quote that does not open a cell, or whose partner does not close
/// one even with `\"` as an escape, is plain text. The delimiter ' ' stands for any run of spaces
/// and tabs.
class CsvReader final : public RowReader {
 public:
  CsvReader(const std::filesystem::path& path, char delimiter, std::int64_t skipped_lines = 0,
            const std::string& encoding = {});

  bool next() override;
  [[nodiscard]] std::string_view untrimmed(std::string_view cell) const override;
  [[nodiscard]] std::optional<std::string_view> short_rest() override {
    if (!exhausted_ || end_ - at_ >= kShortRest) return std::nullopt;
    return std::string_view(at_, end_);
  }
  [[nodiscard]] std::int64_t position() const override { return bytes().position(); }
  [[nodiscard]] std::int64_t size() const override { return bytes().size(); }

 private:
  static constexpr std::ptrdiff_t kShortRest = 2048;

  [[nodiscard]] const ByteStream& bytes() const { return stream_.bytes(); }
  /// "houses.csv:17"
  [[nodiscard]] std::string where() const;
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
  /// The row is in one of these two. The first has room to spare.
  std::vector<std::string_view> simple_cells_;
  std::vector<std::string_view> cells_;
  std::vector<std::pair<std::size_t, char>> escaped_;  ///< Cells, and what escapes their quotes.
  bool spans_lines_ = false;
  std::int64_t next_line_ = 1;
};

}  // namespace gpurun
