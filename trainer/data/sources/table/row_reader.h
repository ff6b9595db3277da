#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/notice.h"
#include "trainer/data/sources/text_stream.h"

namespace gpurun {

struct TableLayout;

/// A row also has at most `kLongestRow` bytes.
inline constexpr std::size_t kMostColumns = 100'000;

/// The rows of one file of any format, as trimmed cells of text. Blank rows are passed over.
///
/// A row's cells lie in one buffer, in their order, and a byte can be read after each.
class RowReader {
 public:
  RowReader() = default;
  RowReader(const RowReader&) = delete;
  RowReader& operator=(const RowReader&) = delete;
  virtual ~RowReader() = default;

  /// Says that the rows from here on are data. With `gaps_too`, so is one whose cells are all
  /// empty; in a table of one column, that is a blank line above another row.
  void begin_body(std::size_t columns, bool gaps_too) {
    columns_ = columns;
    gaps_too_ = gaps_too;
  }
  /// Moves to the next row; false at the end of the file.
  virtual bool next() = 0;
  /// Valid until the next move.
  [[nodiscard]] std::span<const std::string_view> cells() const { return row_; }
  /// One of those as it is written, with the spaces around it. An empty one stays so.
  [[nodiscard]] virtual std::string_view untrimmed(std::string_view cell) const = 0;
  /// The line on which the row starts, or the row's number where there are no lines; from 1.
  [[nodiscard]] std::int64_t line() const { return line_; }
  /// The first line of a quoted cell that may be two stray quotes with rows between them, or 0.
  [[nodiscard]] std::int64_t doubtful_line() const { return doubtful_line_; }
  [[nodiscard]] bool starts_with_quote() const { return starts_with_quote_; }
  /// Whether blank rows were passed over just before this one.
  [[nodiscard]] bool follows_blank() const { return follows_blank_; }
  /// All that follows this row as delimited text, if that is little and may be notes.
  [[nodiscard]] virtual std::optional<std::string_view> short_rest() { return std::nullopt; }
  /// What the file holds beside its rows, once they are read.
  [[nodiscard]] virtual std::vector<Notice> notices() const { return {}; }

  /// About how far the file has been read, and its size: both before unpacking. A pipe has the
  /// size 0.
  [[nodiscard]] virtual std::int64_t position() const = 0;
  [[nodiscard]] virtual std::int64_t size() const = 0;

 protected:
  std::span<const std::string_view> row_;
  std::size_t columns_ = 0;
  bool gaps_too_ = false;
  bool follows_blank_ = false;
  bool starts_with_quote_ = false;
  std::int64_t line_ = 0;
  std::int64_t doubtful_line_ = 0;
};

/// The reader for the layout's format, past the title and the heading rows.
[[nodiscard]] std::unique_ptr<RowReader> open_rows(const std::filesystem::path& file,
                                                   const TableLayout& layout);

}  // namespace gpurun
