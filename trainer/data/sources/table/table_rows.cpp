#include "trainer/data/sources/table/table_rows.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/text/formatting.h"
#include "trainer/data/refuse.h"

namespace gpurun {

void TableRows::check_width(const TableLayout& layout) const {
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
                          excerpt(cells_.front()), pluralize(std::ssize(cells_), "cell"),
                          name_of_delimiter(layout.delimiter),
                          pluralize(static_cast<std::int64_t>(layout.columns), "column")),
              count > layout.columns
                  ? "put double quotes around a cell that holds the delimiter, or remove the row"
                  : "add the cells that it lacks, which may be empty, or remove the row");
}

void TableRows::join_spill(const TableLayout& layout) {
  joined_.assign(cells_.begin(), cells_.end());
  std::string_view& text = joined_[layout.columns - layout.optional_columns - 1];
  for (std::string_view& cell :
       std::span(joined_).subspan(layout.columns - layout.optional_columns)) {
    if (!cell.empty()) text = {text.begin(), cell.end()};
    cell.remove_prefix(cell.size());
  }
  cells_ = joined_;
}

void TableRows::close_file() {
  const std::string name = file().path.filename().string();
  if (totals_) totals_->finish();
  if (!total_lines_.empty()) {
    notices_.push_back({"totals_skipped", fmt::format("{}: passed over the totals on line {}", name,
                                                      list_names(total_lines_, 4))});
  }
  if (repeated_header_line_ > 0) {
    notices_.push_back(
        {"header_repeated",
         fmt::format("{}:{}: this row repeats the header, and all such rows are left out", name,
                     repeated_header_line_)});
  }
  for (const Notice& notice : reader_->notices()) notices_.push_back(notice);
  total_lines_.clear();
  repeated_header_line_ = rows_ = 0;
  closed_bytes_ += reader_->size();
  reader_.reset();
  ++file_;
}

bool TableRows::next_in_file() {
  if (!reader_) return false;
  const TableLayout& layout = file().layout;
  while (reader_->next()) {
    cells_ = reader_->cells();
    // Files that were joined end to end each bring their header. A lone cell may be a real value.
    if (cells_.size() > 1 && std::ranges::equal(cells_, layout.header)) {
      if (repeated_header_line_ == 0) repeated_header_line_ = line();
      continue;
    }
    if (reader_->doubtful_line() > 0) {
      refuse_data(where(),
                  "the quote that opens a cell here may be a stray one: the lines up to its "
                  "partner look like rows",
                  "if they are rows, remove the quote; if they are one cell, write it on one line");
    }
    const auto rest = reader_->short_rest();
    const bool last = rest && rows_ > 0 && holds_only_notes(*rest, layout);
    if (totals_ && totals_->is_total(cells_, line(), last)) {
      total_lines_.push_back(std::to_string(line()));
      if (last) break;
      continue;
    }
    if (last && (!every_row_ || cells_.size() < layout.columns || layout.is_typed()) &&
        is_note(cells_, layout, reader_->follows_blank() && !was_set_apart_)) {
      notices_.push_back(
          {"footer_skipped",
           fmt::format("{}:{}: passed over the notes from here to the end, starting with {}",
                       file().path.filename().string(), line(), excerpt(cells_.front())),
           "if that is a row of data, move it further up"});
      break;
    }
    if (cells_.size() != layout.columns) check_width(layout);
    if (layout.spills) join_spill(layout);
    ++rows_;
    was_set_apart_ = reader_->follows_blank();
    return true;
  }
  close_file();
  return false;
}

bool TableRows::next() {
  while (file_ < table_->files().size()) {
    if (!reader_) {
      const TableLayout& layout = file().layout;
      reader_ = open_rows(file().path, layout);
      positions_ = file().positions;
      reader_->begin_body(layout.columns, every_row_);
      if (!every_row_) totals_.emplace(file(), reader_->size());
    }
    if (next_in_file()) return true;
  }
  return false;
}

}  // namespace gpurun
