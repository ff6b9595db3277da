#include "trainer/data/table/table_rows.h"

#include <fmt/core.h>

#include <algorithm>

#include "trainer/data/refuse.h"
#include "trainer/data/table/cells.h"

namespace gpurun {
namespace {

bool names_a_total(std::string_view cell) {
  if (cell.ends_with(':')) cell.remove_suffix(1);
  const auto is = [&](std::string_view word) { return is_spelled(cell, word); };
  return is("total") || is("totals") || is("grand total") || is("sum");
}

}  // namespace

void TableRows::check_width(const Layout& layout) const {
  const std::size_t count = cells_.size();
  const auto empty = [](std::string_view cell) { return cell.empty(); };
  if (count < layout.columns
          ? count + layout.optional_columns >= layout.columns
          : count <= layout.columns + layout.spare_cells &&
                std::all_of(cells_.begin() + layout.columns, cells_.end(), empty)) {
    return;
  }
  refuse_data(where(),
              fmt::format("this row, which starts with {}, has {} between {}, and the table has {}",
                          excerpt(cells_.front()), counted(std::ssize(cells_), "cell"),
                          name_of_delimiter(layout.delimiter),
                          counted(static_cast<std::int64_t>(layout.columns), "column")),
              count > layout.columns
                  ? "put double quotes around a cell that holds the delimiter, or remove the row"
                  : "add the cells that it lacks, which may be empty, or remove the row");
}

void TableRows::close_file(const std::string& name) {
  if (reader_->doubtful_line() > 0) {
    warnings_.push_back({"quote_spans_rows",
                         fmt::format("{}:{}: a quoted cell takes in lines that look like rows",
                                     name, reader_->doubtful_line()),
                         "if they are rows, remove the quote that opens the cell"});
  }
  if (total_line_ > 0) {
    warnings_.push_back(
        {"total_row",
         fmt::format("{}:{}: the last row looks like a total, and is read as any other", name,
                     total_line_),
         "if it is a total, remove it"});
  }
  if (repeated_header_line_ > 0) {
    warnings_.push_back(
        {"header_repeated",
         fmt::format("{}:{}: this row repeats the header, and all such rows are left out", name,
                     repeated_header_line_),
         "remove those rows"});
  }
  total_line_ = 0;
  repeated_header_line_ = 0;
  reader_.reset();
}

bool TableRows::next() {
  for (; file_ < table_->files().size(); ++file_) {
    const Table::File& file = table_->files()[file_];
    if (!reader_) {
      reader_.emplace(file.path, file.layout.delimiter, file.layout.skip_rows);
      positions_ = file.positions;
      if (!file.layout.header.empty()) reader_->next();
    }
    while (reader_->next()) {
      cells_ = reader_->cells();
      // Files that were joined end to end each bring their header. A lone cell may be a real value.
      if (cells_.size() > 1 && std::ranges::equal(cells_, file.layout.header)) {
        if (repeated_header_line_ == 0) repeated_header_line_ = reader_->line();
        continue;
      }
      if (cells_.size() != file.layout.columns) check_width(file.layout);
      total_line_ = names_a_total(cells_.front()) ? reader_->line() : 0;
      return true;
    }
    close_file(file.path.filename().string());
  }
  return false;
}

}  // namespace gpurun
