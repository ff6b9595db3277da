#include "trainer/data/sources/table/cell_formats.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "trainer/data/sources/byte_stream.h"
#include "trainer/data/sources/table/cells.h"
#include "trainer/data/sources/table/dates.h"
#include "trainer/data/sources/table/row_reader.h"
#include "trainer/data/sources/table/typed_row.h"

namespace gpurun {
namespace {

constexpr std::size_t kFirstRows = 1000;
constexpr std::size_t kFirstCells = 200'000;
/// For so long, a column that starts empty is waited for.
constexpr std::size_t kMostEmptyRows = 50'000;

struct Period {
  double first = HUGE_VAL;
  double last = -HUGE_VAL;

  void add(double seconds) {
    first = std::fmin(first, seconds);
    last = std::fmax(last, seconds);
  }
  [[nodiscard]] double length() const { return last - first; }
};

/// What the cells of one column, or of several, have shown.
struct FormatCounts {
  std::int64_t numbers = 0;
  std::int64_t dates = 0;
  std::int64_t words = 0;
  bool point = false;
  bool comma = false;
  bool day_first = false;
  bool month_first = false;
  bool ambiguous = false;
  bool typed_fractions = false;
  double largest_whole = 0;          ///< Of those without a mark.
  std::int64_t unordered_dates = 0;  ///< Those that need an order.
  std::int64_t fit_year_first = 0;
  std::int64_t only_year_first = 0;
  Period by_year;
  Period by_day;

  void add_unordered(const ParsedTime& time) {
    const bool day = time.fits(DateOrder::day_month_year);
    const bool month = time.fits(DateOrder::month_day_year);
    day_first = day_first || (day && !month);
    month_first = month_first || (month && !day);
    ++unordered_dates;
    if (time.fits(DateOrder::year_month_day)) ++fit_year_first;
    if (!day && !month) ++only_year_first;
    by_year.add(time.in(DateOrder::year_month_day));
    by_day.add(time.in(DateOrder::day_month_year));
  }

  /// A typed number says nothing of how those in text are written.
  void add_typed(std::string_view cell) {
    if (type_of(cell) == CellType::text) {
      add(cell);
      return;
    }
    ++numbers;
    typed_fractions = typed_fractions || cell.find('.') != std::string_view::npos;
  }

  void add(std::string_view cell) {
    if (cell.empty() || is_missing_word(cell)) return;
    if (const auto number = parse_styled(cell)) {
      ++numbers;
      point = point || number->proven_mark() == '.';
      comma = comma || number->proven_mark() == ',';
      ambiguous = ambiguous || number->is_ambiguous();
      if (cell.find_first_of(".,") == std::string_view::npos)
        largest_whole = std::fmax(largest_whole, std::abs(number->by_point));
    } else if (const auto time = parse_time(cell)) {
      ++dates;
      if (time->needs_order) add_unordered(*time);
    } else {
      ++words;
    }
  }

  [[nodiscard]] bool of_numbers() const { return numbers > 4 * (words + dates); }
  [[nodiscard]] bool of_dates() const { return dates > 4 * (words + numbers); }

  [[nodiscard]] CellFormat format() const {
    CellFormat shown{.of_numbers = of_numbers(),
                     .has_typed_fractions = typed_fractions,
                     .has_small_wholes = largest_whole > 0 && largest_whole < 1000};
    if (point != comma) shown.decimal = point ? '.' : ',';
    shown.year_first_fits = unordered_dates > 0 && fit_year_first == unordered_dates;
    shown.year_first_is_likelier = shown.year_first_fits && by_year.length() < by_day.length();
    // A day that does not exist, as "31/04/24", fits no other order either.
    if (shown.year_first_fits && only_year_first > 0 &&
        (shown.year_first_is_likelier || only_year_first * 2 > unordered_dates)) {
      shown.date_order = DateOrder::year_month_day;
    } else if (day_first != month_first) {
      shown.date_order = day_first ? DateOrder::day_month_year : DateOrder::month_day_year;
    }
    return shown;
  }
};

CellFormat agreed_by(const std::vector<FormatCounts>& columns) {
  FormatCounts all;
  for (const FormatCounts& column : columns) {
    if (column.of_numbers()) {
      all.point = all.point || column.point;
      all.comma = all.comma || column.comma;
      all.typed_fractions = all.typed_fractions || column.typed_fractions;
    } else if (column.of_dates() && column.format().date_order != DateOrder::year_month_day) {
      all.day_first = all.day_first || column.day_first;
      all.month_first = all.month_first || column.month_first;
    }
  }
  return all.format();
}

/// The columns in which further rows may settle what is open.
std::vector<std::size_t> worth_reading(const std::vector<FormatCounts>& columns,
                                       std::vector<std::size_t> watched, const CellFormat& stated,
                                       std::size_t rows) {
  const CellFormat agreed = agreed_by(columns);
  std::erase_if(watched, [&](std::size_t position) {
    const FormatCounts& column = columns[position];
    if (column.of_numbers()) {
      return !column.ambiguous || column.point || column.comma || agreed.decimal != '\0' ||
             stated.decimal != '\0';
    }
    if (column.of_dates()) {
      return column.unordered_dates == 0 || column.day_first || column.month_first ||
             column.format().date_order || agreed.date_order || stated.date_order;
    }
    return column.numbers + column.dates + column.words > 0 || rows >= kMostEmptyRows;
  });
  return watched;
}

}  // namespace

CellFormats detect_cell_formats(const std::filesystem::path& file, const TableLayout& layout,
                                const CellFormat& stated, const std::vector<bool>& labels) {
  std::vector<FormatCounts> columns(layout.columns);
  std::vector<std::size_t> watched;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (!labels[i]) watched.push_back(i);
  }
  const bool piped = ByteStream(file).is_pipe();
  const std::unique_ptr<RowReader> reader = open_rows(file, layout);
  const auto add = layout.is_typed() ? &FormatCounts::add_typed : &FormatCounts::add;
  const std::size_t stretch = std::clamp<std::size_t>(kFirstCells / layout.columns, 4, kFirstRows);
  for (std::size_t rows = 1; !watched.empty() && reader->next(); ++rows) {
    const auto cells = reader->cells();
    for (const std::size_t i : watched) {
      if (i < cells.size()) (columns[i].*add)(cells[i]);
    }
    if (piped && reader->position() > kPipeSampleBytes) break;
    if (rows % stretch == 0) watched = worth_reading(columns, std::move(watched), stated, rows);
  }
  CellFormats formats{.overall = agreed_by(columns)};
  for (const FormatCounts& column : columns) formats.by_position.push_back(column.format());
  return formats;
}

}  // namespace gpurun
