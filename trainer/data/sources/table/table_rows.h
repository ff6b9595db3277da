#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/sources/csv/footer.h"
#include "trainer/data/sources/table/row_reader.h"

namespace gpurun {

/// One pass over the rows of a table. A row with the wrong number of cells is an error.
class TableRows {
 public:
  /// With `every_row`, for predictions, rows of totals or of empty cells are rows too.
  explicit TableRows(const Table& table, bool every_row = false)
      : table_(&table), every_row_(every_row) {}

  bool next();
  /// As `next`, but false at the end of each file; `next` then goes on with the following one.
  bool next_in_file();
  /// The cell of a column that `Table::require` has vouched for.
  [[nodiscard]] std::string_view operator[](std::size_t column) const {
    const std::size_t position = positions_[column];
    return position < cells_.size() ? cells_[position] : std::string_view();
  }
  /// That cell with the spaces around it.
  [[nodiscard]] std::string_view untrimmed(std::size_t column) const {
    return reader_->untrimmed((*this)[column]);
  }
  [[nodiscard]] std::string where(std::size_t column = Table::kAbsent) const {
    return file().where(line(), column);
  }
  [[nodiscard]] std::int64_t line() const { return reader_->line(); }
  [[nodiscard]] const Table::File& file() const { return table_->files()[file_]; }
  /// In the file's own order.
  [[nodiscard]] std::span<const std::string_view> cells() const { return cells_; }
  /// Of all files together, before unpacking.
  [[nodiscard]] std::int64_t bytes_read() const {
    return closed_bytes_ + (reader_ ? reader_->position() : 0);
  }
  /// About the files that have been read to their end.
  [[nodiscard]] const std::vector<Notice>& notices() const { return notices_; }

 private:
  void check_width(const TableLayout& layout) const;
  void join_spill(const TableLayout& layout);
  void close_file();

  const Table* table_;
  bool every_row_;
  std::size_t file_ = 0;
  std::unique_ptr<RowReader> reader_;
  std::optional<TotalsDetector> totals_;
  std::span<const std::size_t> positions_;
  std::span<const std::string_view> cells_;
  std::vector<std::string_view> joined_;
  std::vector<std::string> total_lines_;
  std::int64_t repeated_header_line_ = 0;
  std::int64_t rows_ = 0;       ///< In this file.
  bool was_set_apart_ = false;  ///< The row before follows a blank one.
  std::int64_t closed_bytes_ = 0;
  std::vector<Notice> notices_;
};

}  // namespace gpurun
