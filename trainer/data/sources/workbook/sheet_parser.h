#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "trainer/data/sources/workbook/workbook.h"

namespace gpurun {

/// A row of a sheet, with only the cells that hold something.
struct SheetRow {
  /// What a formula has stored.
  enum class Result { no_formula, nothing, zero, other };
  struct Cell {
    std::size_t column;  ///< From 0.
    std::string text;
    CellType type;
    Result result = Result::no_formula;
  };
  std::int64_t number = 0;  ///< From 1.
  std::vector<Cell> cells;  ///< From left to right.
};

/// "B3" for the column 1 of the row 3.
[[nodiscard]] std::string cell_name(std::size_t column, std::int64_t row);

/// The inverse, for the column alone; SIZE_MAX if the name has no such letters.
[[nodiscard]] std::size_t column_named(std::string_view cell);

/// Turns a sheet's XML into its rows that hold something. A formula gives the result that was
/// stored with it.
class SheetParser {
 public:
  SheetParser(Workbook& book, const Workbook::Sheet& sheet);

  /// Adds the rows of a further piece to `rows`. False if the sheet has ended before.
  bool parse_more();
  /// The caller takes them from the front.
  [[nodiscard]] std::deque<SheetRow>& rows() { return rows_; }

 private:
  void open(const XmlElement& element);
  void open_cell(const XmlElement& element);
  void close(std::string_view name);
  void close_cell();

  Workbook& book_;
  XmlPart part_;
  std::deque<SheetRow> rows_;
  SheetRow row_;
  std::size_t piece_bytes_ = 0;  ///< In the cells of `row_`, and of the rows from this piece.

  // The cell that is open.
  std::size_t next_column_ = 0;
  std::string type_;
  NumberFormat format_;
  bool has_formula_ = false;
  bool in_cell_ = false;
  StringCollector value_;
};

}  // namespace gpurun
