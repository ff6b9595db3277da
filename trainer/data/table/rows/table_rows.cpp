#include "trainer/data/table/rows/table_rows.h"

#include <fmt/core.h>

#include <algorithm>

#include "trainer/data/refuse.h"
#include "trainer/data/table/rows/footer.h"

namespace gpurun {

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

bool TableRows::starts_footer(const Layout& layout) const {
  const auto rest = reader_->short_rest();
  if (!rest || rows_ == 0) return false;
  // A file with totals further up has "Total" as one of its values.
  const bool sums =
      rows_ > 1 && totals_ == 0 && is_labelled_total(cells_) && holds_only_sums(cells_);
  return (sums || is_note(cells_, layout, reader_->follows_blank() && !was_set_apart_)) &&
         holds_only_notes(*rest, layout);
}

void TableRows::close_file() {
  const std::string name = file().path.filename().string();
  if (reader_->encoding() == kWindows1252 && !file().layout.encoding.stated) {
    notices_.push_back({"encoding_guessed",
                        fmt::format("{} is not UTF-8, and is read as Windows-1252", name),
                        "if its letters come out wrong, set `data.encoding`"});
  }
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
  if (emptied_row_.empty() && reader_->emptied_line() > 0) {
    emptied_row_ = fmt::format("{}:{}", name, reader_->emptied_line());
  }
  total_line_ = repeated_header_line_ = rows_ = totals_ = 0;
  closed_bytes_ += reader_->bytes().size();
  reader_.reset();
  ++file_;
}

bool TableRows::next_in_file() {
  if (!reader_) return false;
  const Layout& layout = file().layout;
  while (reader_->next()) {
    cells_ = reader_->cells();
    // Files that were joined end to end each bring their header. A lone cell may be a real value.
    if (cells_.size() > 1 && std::ranges::equal(cells_, layout.header)) {
      if (repeated_header_line_ == 0) repeated_header_line_ = line();
      continue;
    }
    if (starts_footer(layout)) {
      notices_.push_back(
          {"footer_skipped",
           fmt::format(
               "{}:{}: passed over the totals or notes from here to the end, starting with {}",
               file().path.filename().string(), line(),
               excerpt(*std::ranges::find_if(cells_, [](auto cell) { return !cell.empty(); }))),
           "if that is a row of data, move it further up"});
      break;
    }
    if (cells_.size() != layout.columns) check_width(layout);
    total_line_ = is_labelled_total(cells_) ? line() : 0;
    if (total_line_ > 0) ++totals_;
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
      const Layout& layout = file().layout;
      reader_.emplace(file().path, layout.delimiter, layout.skip_rows, layout.encoding);
      positions_ = file().positions;
      for (std::size_t i = 0; i < layout.heading_rows(); ++i) reader_->next();
      reader_->begin_body(layout.columns);
    }
    if (next_in_file()) return true;
  }
  return false;
}

}  // namespace gpurun
