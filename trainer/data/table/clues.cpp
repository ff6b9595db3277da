#include "trainer/data/table/clues.h"

#include <algorithm>
#include <cstdint>

#include "trainer/data/table/cells.h"
#include "trainer/data/table/dates.h"
#include "trainer/data/table/numbers.h"
#include "trainer/data/table/row_reader.h"

namespace gpurun {
namespace {

constexpr std::size_t kFirstRows = 1000;
constexpr std::size_t kFirstCells = 200'000;
constexpr std::int64_t kPipeBytes = 2U << 20U;

/// What the cells of one column, or of several, have shown.
struct Evidence {
  std::int64_t numbers = 0;
  std::int64_t dates = 0;
  std::int64_t words = 0;
  bool point = false;
  bool comma = false;
  bool day_first = false;
  bool month_first = false;
  bool year_first = false;
  bool ambiguous_comma = false;
  bool ambiguous_date = false;

  void add(std::string_view cell) {
    if (cell.empty() || is_missing_word(cell)) return;
    if (const auto number = parse_styled(cell)) {
      ++numbers;
      point = point || number->proven_mark() == '.';
      comma = comma || number->proven_mark() == ',';
      ambiguous_comma =
          ambiguous_comma || (number->is_ambiguous() && cell.find(',') != std::string_view::npos);
    } else if (const auto time = parse_time(cell)) {
      ++dates;
      const bool by_day = time->fits(DateOrder::day_month_year);
      const bool by_month = time->fits(DateOrder::month_day_year);
      day_first = day_first || (by_day && !by_month);
      month_first = month_first || (by_month && !by_day);
      year_first = year_first || (!by_day && !by_month);
      ambiguous_date = ambiguous_date || time->is_ambiguous();
    } else {
      ++words;
    }
  }

  [[nodiscard]] bool of_numbers() const { return numbers > 4 * (words + dates); }
  [[nodiscard]] bool of_dates() const { return dates > 4 * (words + numbers); }

  [[nodiscard]] Conventions conventions() const {
    Conventions shown;
    if (point != comma) shown.decimal = point ? '.' : ',';
    if (year_first) {
      shown.date_order = DateOrder::year_month_day;
    } else if (day_first != month_first) {
      shown.date_order = day_first ? DateOrder::day_month_year : DateOrder::month_day_year;
    }
    return shown;
  }
};

Conventions agreed_by(const std::vector<Evidence>& columns) {
  Evidence all;
  for (const Evidence& column : columns) {
    if (column.of_numbers()) {
      all.point = all.point || column.point;
      all.comma = all.comma || column.comma;
    } else if (column.of_dates() && !column.year_first) {
      all.day_first = all.day_first || column.day_first;
      all.month_first = all.month_first || column.month_first;
    }
  }
  return all.conventions();
}

/// The columns in which further rows may settle what is open.
std::vector<std::size_t> worth_reading(const std::vector<Evidence>& columns,
                                       const Conventions& stated) {
  const Conventions agreed = agreed_by(columns);
  std::vector<std::size_t> open;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const Evidence& column = columns[i];
    if ((column.of_numbers() && column.ambiguous_comma && !column.point && !column.comma &&
         agreed.decimal == '\0' && stated.decimal == '\0') ||
        (column.of_dates() && column.ambiguous_date && !column.day_first && !column.month_first &&
         !column.year_first && !agreed.date_order && !stated.date_order)) {
      open.push_back(i);
    }
  }
  return open;
}

}  // namespace

Clues gather_clues(const std::filesystem::path& file, const Layout& layout,
                   const Conventions& stated, const std::vector<bool>& labels) {
  std::vector<Evidence> columns(layout.columns);
  std::vector<std::size_t> watched;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (!labels[i]) watched.push_back(i);
  }
  RowReader reader(file, layout.delimiter, layout.skip_rows, layout.encoding);
  for (std::size_t i = 0; i < layout.heading_rows(); ++i) reader.next();
  const std::size_t stretch = std::clamp<std::size_t>(kFirstCells / layout.columns, 4, kFirstRows);
  for (std::size_t rows = 1; !watched.empty() && reader.next(); ++rows) {
    const auto cells = reader.cells();
    for (const std::size_t i : watched) {
      if (i < cells.size()) columns[i].add(cells[i]);
    }
    if (reader.bytes().is_pipe() && reader.bytes().position() > kPipeBytes) break;
    if (rows % stretch == 0) watched = worth_reading(columns, stated);
  }
  Clues clues{.overall = agreed_by(columns)};
  for (const Evidence& column : columns) clues.by_position.push_back(column.conventions());
  return clues;
}

}  // namespace gpurun
