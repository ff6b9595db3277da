#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "trainer/data/sources/table/table.h"

// Rows that are no data: totals, and the notes below a table.
namespace gpurun {

/// Whether a row is a note, such as "Source: ..." or "(120 rows)", rather than a damaged row.
/// `set_apart` says that it has a blank line above it, unlike the rows before.
[[nodiscard]] bool is_note(std::span<const std::string_view> cells, const TableLayout& layout,
                           bool set_apart);
/// Whether `text`, the end of a file, holds no rows of data.
[[nodiscard]] bool holds_only_notes(std::string_view text, const TableLayout& layout);

/// Adds up a file's columns of numbers, to find the rows that are totals, whatever their label.
class TotalsDetector {
 public:
  /// Of a large file it watches only the last two such columns, to save time.
  TotalsDetector(const Table::File& file, std::int64_t bytes);

  /// Whether the row adds up all rows so far, or those since the last total. If not, it is added.
  bool is_total(std::span<const std::string_view> cells, std::int64_t line, bool last);
  /// Refuses a file whose first row, or last labelled one, adds up the rows below it.
  void finish() const;

 private:
  struct Sum {
    double value = 0;
    double largest = 0;
    std::int64_t terms = 0;  ///< Other than 0.
    std::int64_t rows = 0;
  };
  struct Column {
    std::size_t position;
    bool decimal_comma;
    double cell = 0;
    double head = 0;  ///< That of the row at `head_line_`.
    Sum all, block, below_head;
  };
  struct Match;

  [[nodiscard]] Match match(double Column::*cell, Sum Column::*sum) const;
  [[nodiscard]] bool shows_total(const Match& found, std::span<const std::string_view> cells,
                                 bool last) const;
  void add_row(std::int64_t line, bool labelled);
  [[noreturn]] void refuse(std::int64_t line) const;

  const Table::File* file_;
  std::vector<Column> columns_;
  std::int64_t head_line_ = 0;
  std::int64_t suspect_line_ = 0;  ///< It adds up so few rows that it may be chance.
  bool head_is_labelled_ = false;
  bool labels_tell_ = false;  ///< They do not where the first row has one too.
  bool has_totals_ = false;
};

}  // namespace gpurun
