#include "trainer/data/sources/workbook/sheet_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "trainer/data/refuse.h"
#include "trainer/data/sources/table/cells.h"

namespace gpurun {
namespace {

constexpr std::size_t kMostNoteRows = 20;
/// A sheet stores a repeated text once and an empty cell not at all, so its rows can be far larger
/// than its XML. They may have this many times the file's size, or a gigabyte.
constexpr double kMostRowInflation = 1000;

const Workbook::Sheet& sheet_named(Workbook& book, const std::string& name) {
  const auto sheet = std::ranges::find(book.sheets(), name, &Workbook::Sheet::name);
  if (sheet == book.sheets().end())
    book.archive().refuse_as_damaged("it changed while it was read");
  return *sheet;
}

}  // namespace

SheetReader::SheetReader(std::shared_ptr<Workbook> book, const TableLayout& layout)
    : book_(std::move(book)),
      parser_(*book_, sheet_named(*book_, layout.sheet)),
      merges_(layout.merged),
      first_column_(layout.first_column),
      width_(layout.columns) {
  line_ = layout.skip_rows;
}

bool SheetReader::has_ahead(std::size_t rows) {
  while (parser_.rows().size() < rows) {
    if (!parser_.parse_more()) return false;
  }
  return true;
}

bool SheetReader::is_inside(const SheetRow::Cell& cell) const {
  return width_ == 0 || (cell.column >= first_column_ && cell.column < first_column_ + width_);
}

void SheetReader::cut(SheetRow& row) {
  std::erase_if(row.cells, [&](const SheetRow::Cell& cell) {
    if (is_inside(cell)) return false;
    if (beside_++ == 0)
      first_beside_ =
          fmt::format("{} in {}", excerpt(cell.text), cell_name(cell.column, row.number));
    return true;
  });
}

void SheetReader::lay_out(const SheetRow& row) {
  typed_.clear(width_ > 0 ? width_ : row.cells.back().column + 1);
  for (const SheetRow::Cell& cell : row.cells) {
    typed_.set(cell.column - first_column_, cell.text, cell.type);
    // Only the table's own formulas matter, and not those of a title or of another sheet.
    if (width_ > 0 && cell.result != SheetRow::Result::no_formula) watch_formula(cell, row.number);
  }
  merges_.fill(row, first_column_, typed_);
  row_ = typed_.finish();
  follows_blank_ = row.number > line_ + 1;
  line_ = row.number;
  given_bytes_ += static_cast<double>(typed_.bytes() + sizeof(std::string_view) * row_.size());
  if (given_bytes_ > std::max(1e9, kMostRowInflation * static_cast<double>(size())))
    book_->archive().refuse_as_inflated(given_bytes_);
}

void SheetReader::watch_formula(const SheetRow::Cell& cell, std::int64_t row) {
  const bool without_result = cell.result == SheetRow::Result::nothing;
  if (formula_.empty() || without_result) formula_ = cell_name(cell.column, row);
  if (without_result) refuse_formula();
  has_results_ = has_results_ || cell.result == SheetRow::Result::other;
}

void SheetReader::refuse_formula() const {
  refuse_data(book_->archive().name(),
              fmt::format("the formula in {} has never been calculated, as happens when a script "
                          "writes a workbook",
                          formula_),
              "open the workbook in Excel or LibreOffice, recalculate it, and save it");
}

bool SheetReader::next() {
  for (std::deque<SheetRow>& rows = parser_.rows(); has_ahead(1); rows.pop_front()) {
    SheetRow& row = rows.front();
    if (row.number <= line_) continue;
    cut(row);
    if (row.cells.empty()) continue;
    const bool gap = gaps_too_ && row.number > line_ + 1;
    // A lone cell below a gap is rather a note.
    if (gap && row.cells.size() > 1 && first_blank_ == 0) first_blank_ = line_ + 1;
    if (gap && width_ == 1) {
      lay_out({line_ + 1});
    } else {
      lay_out(row);
      rows.pop_front();
    }
    return true;
  }
  // XlsxWriter stores 0 for every formula, and leaves the work to the program that opens the file.
  if (book_->awaits_calculation() && !formula_.empty() && !has_results_) refuse_formula();
  return false;
}

std::optional<std::string_view> SheetReader::short_rest() {
  if (has_ahead(kMostNoteRows)) return std::nullopt;
  rest_.clear();
  for (const SheetRow& row : parser_.rows()) {
    std::size_t column = first_column_;
    for (const SheetRow::Cell& cell : row.cells) {
      if (!is_inside(cell)) continue;
      rest_.append(cell.column - std::exchange(column, cell.column), '\0');
      for (const char c : cell.text) rest_ += c == '"' || (c >= '\0' && c < ' ') ? ' ' : c;
    }
    rest_.append(first_column_ + width_ - column - 1, '\0') += '\n';
  }
  return rest_;
}

std::vector<Notice> SheetReader::notices() const {
  const std::string name = std::filesystem::path(book_->archive().name()).filename();
  std::vector<Notice> found;
  if (beside_ > 0) {
    found.push_back({"cells_beside_table",
                     fmt::format("{}: passed over {} beside the table, starting with {}", name,
                                 pluralize(beside_, "cell"), first_beside_),
                     "if they are a column, name it in the header"});
  }
  if (first_blank_ > 0) {
    found.push_back({"blank_rows_skipped",
                     fmt::format("{}:{}: passed over this blank row, and any others, so the "
                                 "results do not line up with the sheet",
                                 name, first_blank_),
                     "remove the blank rows, or tell the results apart with --keep"});
  }
  return found;
}

}  // namespace gpurun
