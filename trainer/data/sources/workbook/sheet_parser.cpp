#include "trainer/data/sources/workbook/sheet_parser.h"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "trainer/data/sources/table/cells.h"
#include "trainer/data/sources/table/scanning.h"
#include "trainer/data/sources/text_stream.h"

namespace gpurun {
namespace {

/// As in Excel, and in LibreOffice's largest sheets.
constexpr std::size_t kSheetColumns = 16'384;
constexpr std::size_t kSheetRows = 16'777'216;

}  // namespace

std::size_t column_named(std::string_view cell) {
  const std::string_view letters = take_while(cell, [](char c) { return c >= 'A' && c <= 'Z'; });
  std::size_t column = 0;
  for (const char letter : letters.substr(0, 4)) column = column * 26 + (letter - 'A' + 1);
  return column - 1;
}

std::string cell_name(std::size_t column, std::int64_t row) {
  std::string name = std::to_string(row);
  for (++column; column > 0; column = (column - 1) / 26) {
    name.insert(name.begin(), static_cast<char>('A' + (column - 1) % 26));
  }
  return name;
}

SheetParser::SheetParser(Workbook& book, const Workbook::Sheet& sheet)
    : book_(book),
      part_(book.archive(), sheet.part,
            {.open = [this](const XmlElement& element) { open(element); },
             .close = [this](std::string_view name) { close(name); },
             .text = [this](std::string_view text) { value_.add(text); }}) {}

bool SheetParser::parse_more() {
  piece_bytes_ = 0;
  for (const SheetRow::Cell& cell : row_.cells) piece_bytes_ += cell.text.size();
  return part_.parse_more();
}

void SheetParser::open(const XmlElement& element) {
  if (in_cell_) {
    has_formula_ = has_formula_ || element.name == "f";
    value_.open(element.name);
  } else if (element.name == "c" && row_.number > 0) {
    open_cell(element);
  } else if (element.name == "row") {
    const auto last = static_cast<std::size_t>(row_.number);
    const std::size_t number = element["r"].empty() ? last + 1 : index_in(element["r"]);
    if (number <= last || number > kSheetRows)
      book_.archive().refuse_as_damaged(fmt::format("the row after {} is out of order", last));
    row_ = {static_cast<std::int64_t>(number)};
    next_column_ = 0;
  }
}

void SheetParser::open_cell(const XmlElement& element) {
  const std::string_view name = element["r"];
  const std::size_t column = name.empty() ? next_column_ : column_named(name);
  if (column < next_column_ || column >= kSheetColumns) {
    book_.archive().refuse_as_damaged(
        fmt::format("the cells of the row {} are out of order", row_.number));
  }
  next_column_ = column + 1;
  type_ = element["t"];
  const std::string_view style = element["s"];
  format_ = book_.format_of(style.empty() ? 0 : index_in(style));
  has_formula_ = false;
  in_cell_ = true;
}

void SheetParser::close(std::string_view name) {
  value_.close(name);
  if (in_cell_ && name == "c") close_cell();
  if (name == "row" && !row_.cells.empty())
    rows_.push_back({row_.number, std::exchange(row_.cells, {})});
}

void SheetParser::close_cell() {
  in_cell_ = false;
  SheetRow::Cell cell{next_column_ - 1, value_.take(), CellType::text};
  std::string& text = cell.text;
  using Result = SheetRow::Result;
  if (has_formula_) cell.result = text == "0" ? Result::zero : Result::other;
  if (has_formula_ && text.empty() && type_ != "str") {
    row_.cells.push_back({cell.column, "=", CellType::text, Result::nothing});
  }
  if (text.empty()) return;
  if (type_ == "s") {
    text = book_.shared_string(index_in(text));
  } else if (type_ == "b") {
    text = spelling_of(text != "0" && text != "false");
  } else if (type_ == "e") {
    if (!is_missing_word(text)) text = "#N/A";
  } else if (type_.empty() || type_ == "n") {
    if (const double value = number_or_nan(trim(text)); !std::isnan(value)) {
      text.clear();
      cell.type = format_.spell(value, book_.counts_from_1904(), text);
    }
  }
  // Any number of cells may refer to one long text.
  piece_bytes_ += text.size();
  if (piece_bytes_ > 4 * kLongestRow)
    book_.archive().refuse_as_inflated(static_cast<double>(piece_bytes_));
  if (!trim(text).empty()) row_.cells.push_back(std::move(cell));
}

}  // namespace gpurun
