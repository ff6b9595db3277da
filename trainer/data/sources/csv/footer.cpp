#include "trainer/data/sources/csv/footer.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "trainer/data/refuse.h"
#include "trainer/data/sources/table/cells.h"
#include "trainer/data/sources/table/scanning.h"

namespace gpurun {
namespace {

using Cells = std::span<const std::string_view>;

bool is_one_of(std::string_view cell, Cells words) {
  if (cell.ends_with(':')) cell.remove_suffix(1);
  return std::ranges::any_of(words, [&](std::string_view word) { return is_spelled(cell, word); });
}

std::size_t filled_in(Cells cells) {
  return cells.size() - std::ranges::count(cells, std::string_view());
}

bool starts_as_note(std::string_view cell) {
  static constexpr auto kStarts = std::to_array<std::string_view>(
      {"# ", "```", "* ", "©", "source:", "sources:", "note:", "notes:", "quelle:", "generated ",
       "exported ", "copyright ", "end of "});
  return cell.ends_with(" rows)") || cell.ends_with(" rows affected)") ||
         cell.ends_with(" columns]") || std::ranges::any_of(kStarts, [&](std::string_view start) {
           return is_spelled(cell.substr(0, start.size()), start);
         });
}

/// Such as "Total" or "North subtotal".
bool is_total_label(std::string_view cell) {
  static constexpr auto kLabels = std::to_array<std::string_view>(
      {"total", "totals", "subtotal", "sum", "summe", "gesamt", "totale", "totaal"});
  return is_one_of(cell.substr(0, cell.find(' ')), kLabels) ||
         is_one_of(cell.substr(cell.rfind(' ') + 1), kLabels);
}

/// Whether the row's first filled cell is that.
bool is_labelled_total(Cells cells) {
  const auto first = std::ranges::find_if(cells, [](auto cell) { return !cell.empty(); });
  return first != cells.end() && is_letter(first->front()) && is_total_label(*first);
}

/// That a value is the sum of so many others is no chance.
constexpr std::int64_t kManyTerms = 5;

/// 0 for a cell that is none.
double amount_in(std::string_view cell, bool decimal_comma) {
  double value = decimal_comma ? NAN : number_or_nan(cell);
  if (const auto styled = std::isnan(value) && !cell.empty() ? parse_styled(cell) : std::nullopt)
    value = decimal_comma ? styled->by_comma : styled->by_point;
  return std::isnan(value) ? 0 : value;
}

/// Without the zeros at its ends, and up to five.
int digits_of(double size) {
  const long all = std::lround(size / std::pow(10, std::floor(std::log10(size)) - 4));
  int digits = 5;
  for (long unit = 10; all % unit == 0; unit *= 10) --digits;
  return digits;
}

}  // namespace

bool is_note(Cells cells, const TableLayout& layout, bool set_apart) {
  // Among so few columns, a row with one cell filled is as likely to be data.
  const bool full = cells.size() >= layout.columns;
  if (layout.columns < 2 || (full && (layout.columns < 3 || filled_in(cells) > 1))) return false;
  const std::string_view first = cells.front();
  return starts_as_note(first) || (set_apart && filled_in(cells) * 2 <= layout.columns &&
                                   !first.empty() && is_letter(first.front()));
}

bool holds_only_notes(std::string_view text, const TableLayout& layout) {
  static constexpr auto kSummaries =
      std::to_array<std::string_view>({"average", "mean", "median", "min", "max", "count"});
  while (!text.empty()) {
    std::string_view line = take_while(text, [](char c) { return c != '\n' && c != '\r'; });
    take_while(text, [](char c) { return c == '\n' || c == '\r'; });
    std::vector<std::string_view> cells;
    do {
      const bool quoted = take(line, '"');
      cells.push_back(
          trim(take_while(line, [&](char c) { return c != (quoted ? '"' : layout.delimiter); })));
      take(line, '"');
    } while (take(line, layout.delimiter));
    const bool blank = filled_in(cells) == 0 || cells.front() == "\x1a";
    if (!blank && !is_note(cells, layout, true) && !is_labelled_total(cells) &&
        !is_one_of(cells.front(), kSummaries)) {
      return false;
    }
  }
  return true;
}

/// How the cells of a row compare with some sums.
struct TotalsDetector::Match {
  int filled = 0;
  int sums = 0;
  int trivial_sums = 0;    ///< Of one term; or small, as 2 is after 1 and 1.
  int means = 0;           ///< A year that the rows share is one too.
  int digits = 0;          ///< The most that an exact sum has; chance matches only a few.
  std::int64_t terms = 0;  ///< The most that a sum has.

  [[nodiscard]] bool is_whole() const { return sums > 0 && sums + trivial_sums + means == filled; }
  [[nodiscard]] bool is_beyond_chance(bool last) const {
    return terms >= kManyTerms && ((sums >= 2 && 2 * sums >= filled) || digits >= 4 ||
                                   (is_whole() && digits >= (last ? 1 : 3)));
  }
};

TotalsDetector::TotalsDetector(const Table::File& file, std::int64_t bytes) : file_(&file) {
  const std::size_t most = bytes < (4 << 20) ? 64 : 2;
  const bool commas = file.stated.decimal == ',' || file.formats.overall.decimal == ',';
  for (std::size_t at = file.formats.by_position.size(); at-- > 0 && columns_.size() < most;) {
    const CellFormat& shown = file.formats.by_position[at];
    if (shown.of_numbers)
      columns_.push_back({at, shown.decimal == '\0' ? commas : shown.decimal == ','});
  }
}

TotalsDetector::Match TotalsDetector::match(double Column::*cell, Sum Column::*sum) const {
  Match found;
  for (const Column& column : columns_) {
    const Sum& own = column.*sum;
    const double size = std::abs(column.*cell);
    if (size == 0) continue;
    ++found.filled;
    // The cells may be rounded.
    const double miss = std::abs(column.*cell - own.value);
    const auto rows = static_cast<double>(own.rows);
    const bool is_sum = miss < 1e-3 * size && size >= own.largest;
    if (is_sum && (size == own.largest || (size < 10 && size == std::floor(size)))) {
      ++found.trivial_sums;
    } else if (is_sum) {
      ++found.sums;
      found.terms = std::max(found.terms, own.terms);
      // Each term of a series that doubles is nearly the sum of those before it.
      const bool doubles = own.terms >= kManyTerms && size <= 2.5 * own.largest;
      if (miss < 1e-9 * size && !doubles) found.digits = std::max(found.digits, digits_of(size));
    } else if (std::abs(column.*cell * rows - own.value) < 5e-3 * size * rows) {
      ++found.means;
    }
  }
  return found;
}

bool TotalsDetector::shows_total(const Match& found, std::span<const std::string_view> cells,
                                 bool last) const {
  if (found.filled == 0) return false;
  // A label and a sum are enough, since the other columns may hold anything.
  const bool adds_up = found.sums > 0 || found.trivial_sums == found.filled;
  if (labels_tell_ && adds_up && std::ranges::any_of(cells, is_total_label)) return true;
  if (last && found.means == found.filled)
    return is_spelled(cells.front(), "average") || is_spelled(cells.front(), "mean");
  return found.is_beyond_chance(last) || (has_totals_ && found.is_whole() && found.digits >= 3);
}

bool TotalsDetector::is_total(std::span<const std::string_view> cells, std::int64_t line,
                              bool last) {
  if (columns_.empty()) return false;
  for (Column& column : columns_) {
    column.cell = column.position < cells.size()
                      ? amount_in(cells[column.position], column.decimal_comma)
                      : 0;
  }
  const auto exceeds_all = [](const Column& column) {
    return column.cell == 0 || std::abs(column.cell) > column.all.largest;
  };
  const bool labelled = is_labelled_total(cells);
  const Match block = match(&Column::cell, &Column::block);
  const bool has_blocks = has_totals_ || suspect_line_ > 0;
  const bool total = shows_total(block, cells, last) ||
                     (has_blocks && shows_total(match(&Column::cell, &Column::all), cells, last)) ||
                     (labelled && last && columns_.front().all.terms >= kManyTerms &&
                      std::ranges::all_of(columns_, exceeds_all));
  const bool suspect = !total && block.is_whole() && block.digits + block.terms >= 6;
  if ((total || suspect) && suspect_line_ > 0 && block.is_whole()) refuse(suspect_line_);
  has_totals_ = has_totals_ || total;
  if (suspect) suspect_line_ = line;
  if (head_line_ == 0) labels_tell_ = std::ranges::none_of(cells, is_total_label);
  if (!total) add_row(line, labelled);
  if (total || suspect) {
    for (Column& column : columns_) column.block = {};
  }
  return total;
}

void TotalsDetector::add_row(std::int64_t line, bool labelled) {
  const bool is_head = head_line_ == 0 || labelled;
  if (is_head && head_is_labelled_) finish();
  for (Column& column : columns_) {
    for (Sum* sum : {&column.all, &column.block, &column.below_head}) {
      *sum = {sum->value + column.cell, std::max(sum->largest, std::abs(column.cell)),
              sum->terms + (column.cell != 0 ? 1 : 0), sum->rows + 1};
    }
    if (!is_head) continue;
    column.head = column.cell;
    column.below_head = {};
  }
  if (!is_head) return;
  head_line_ = line;
  head_is_labelled_ = labelled;
}

void TotalsDetector::finish() const {
  const Match found = match(&Column::head, &Column::below_head);
  if (found.is_beyond_chance(true) || (head_is_labelled_ && found.sums > 0)) refuse(head_line_);
}

void TotalsDetector::refuse(std::int64_t line) const {
  refuse_data(file_->where(line), "this row adds up other rows, so it seems to be a total",
              "remove the rows of totals; if they are data, put the rows in another order");
}

}  // namespace gpurun
