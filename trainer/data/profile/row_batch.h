#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "trainer/data/sources/table/table_rows.h"

namespace gpurun {

inline constexpr std::size_t kCellPadding = 24;

/// A copy of some rows of one file, small enough for a core's cache, to be read column by column.
/// `kCellPadding` bytes can be read after each cell.
class RowBatch {
  struct Extent {
    std::uint32_t start;
    std::uint32_t size;
  };

 public:
  /// The cells of one column, by row.
  class Cells {
   public:
    Cells(const char* text, const Extent* extents) : text_(text), extents_(extents) {}
    [[nodiscard]] std::string_view operator[](std::size_t row) const {
      return {text_ + extents_[row].start, extents_[row].size};
    }

   private:
    const char* text_;
    const Extent* extents_;
  };

  /// `columns` are those of the table that are kept.
  explicit RowBatch(std::vector<std::size_t> columns);

  /// Takes the next rows, at most `most`; false at the end of the table.
  bool fill(TableRows& source, std::size_t most);
  /// Drops all rows but `rows`, which ascend.
  void keep(std::span<const std::size_t> rows);

  [[nodiscard]] std::size_t rows() const { return lines_.size(); }
  [[nodiscard]] const Table::File& file() const { return *file_; }
  [[nodiscard]] std::int64_t line(std::size_t row) const { return lines_[row]; }
  /// `index` counts the kept columns.
  [[nodiscard]] Cells cells(std::size_t index) const {
    return {text_.data(), extents_.data() + index * capacity_};
  }

 private:
  void add(std::span<const std::string_view> cells, std::int64_t line);

  std::vector<std::size_t> columns_;
  std::vector<std::size_t> positions_;  ///< Of the kept columns in `file_`.
  std::size_t capacity_;                ///< In rows.
  const Table::File* file_ = nullptr;
  std::vector<char> text_;
  std::size_t used_ = 0;
  std::vector<Extent> extents_;  ///< By column, then by row.
  std::vector<std::int64_t> lines_;
};

/// Sets the value of each cell such as "-123.45", with up to 16 characters after its sign, and NaN
/// for any other; or for all, on a processor without the instructions. False if none of those
/// parsed has exactly three decimals.
bool parse_short_decimals(RowBatch::Cells cells, char mark, std::span<double> values);

}  // namespace gpurun
