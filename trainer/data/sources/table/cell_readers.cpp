#include "trainer/data/sources/table/cell_readers.h"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "trainer/data/refuse.h"
#include "trainer/data/sources/missing_codes.h"

namespace gpurun {
namespace {

bool is_percent(std::string_view unit) { return unit == "%" || unit == "‰"; }

/// A key speaks of the training files. In any other file, the cells speak first.
template <typename Value>
Value first_known(const Table::File& file, Value stated, Value of_column, Value of_file) {
  if (stated != Value{} && !file.further) return stated;
  if (of_column != Value{}) return of_column;
  return of_file != Value{} ? of_file : stated;
}

}  // namespace

CellReader::CellReader(std::string name, std::size_t column, MissingValues missing,
                       const Dialect* usual, PreprocessingRules rules)
    : name_(std::move(name)),
      column_(column),
      missing_(std::move(missing)),
      after_training_(usual != nullptr),
      rules_(rules) {
  if (usual != nullptr && usual->signs.contains(name_)) unit_ = usual->signs.at(name_);
}

bool CellReader::begin(const Table::File& file) {
  if (std::exchange(file_, &file) == &file) return false;
  ambiguous_ = contrary_ = {};
  if (!doubt_) doubt_ = open_;
  open_.reset();
  return true;
}

LocatedCell CellReader::locate(std::string_view cell, std::int64_t line) const {
  return {file_->where(line, column_), std::string(cell)};
}

void CellReader::set_doubt(const LocatedCell& at, std::string_view cause, std::string remedy) {
  if (doubt_) return;
  doubt_ = std::make_shared<Diagnosis>(
      Diagnosis{Fault::invalid_data, at.where,
                fmt::format("{} in the column {} {}", excerpt(at.cell), excerpt(name_), cause),
                std::move(remedy)});
}

void CellReader::check_agreement(std::string_view key) {
  if (!ambiguous_ || !contrary_) return;
  set_doubt(ambiguous_,
            fmt::format("can be read in two ways, and {} at {} can be read only in the other",
                        excerpt(contrary_.cell), contrary_.where),
            fmt::format("write all cells of the column alike, or check `{}`", key));
}

NumberReader::NumberReader(std::string name, std::size_t column, MissingValues missing,
                           const Dialect* usual, PreprocessingRules rules, const std::string& unit)
    : CellReader(std::move(name), column, std::move(missing), usual, rules),
      usual_(after_training_ ? usual->decimal.value_or('\0') : '\0'),
      takes_strange_unit_(!unit.empty()),
      of_fractions_(unit_ == kFractionSign) {
  if (!unit.empty() || of_fractions_) unit_ = unit;
}

void NumberReader::enter(const Table::File& file) {
  if (!begin(file)) return;
  typed_ = file.layout.is_typed();
  typed_fractions_ = typed_fractions_ || file.formats.overall.has_typed_fractions;
  char of_file = file.formats.overall.decimal;
  // Between commas, a quoted "1,5" says little about a plain 1.234 in another column.
  if (of_file == ',' && file.layout.delimiter == ',') of_file = '\0';
  mark_ = first_known(file, file.stated.decimal, file.format_of(column_).decimal, of_file);
  // The caller may parse all such cells itself.
  if (mark_ == ',' && file.format_of(column_).decimal == ',') mark_shown_ = ',';
}

void NumberReader::choose_mark(char written, std::string_view unit) {
  // A file's delimiter is never its decimal mark, and spreadsheets take ';' where that is a comma.
  const char delimiter = file_->layout.delimiter;
  char likely = delimiter == ',' || written == '.' || unit == "$" || unit == "£" ? '.' : '\0';
  if (delimiter == ';') likely = ',';
  bool sure = true;
  if (written == ',' && file_->formats.overall.decimal == ',') {
    mark_ = ',';
  } else if (usual_ != '\0') {
    mark_ = usual_;
    sure = usual_ == written || (delimiter != ',' && delimiter != ';') || usual_ == likely;
  } else if (written == '.' && after_training_ && rules_ == PreprocessingRules::first) {
    mark_ = '.';
  } else {
    mark_ = likely == written || delimiter == ',' ? likely : '.';
    // Beside 950, "4.000" is hardly 4.
    sure = mark_ == likely && (mark_ != written || !file_->format_of(column_).has_small_wholes);
  }
  if (sure || doubt_) return;
  const std::optional<StyledNumber> number = parse_styled(ambiguous_.cell);
  set_doubt(ambiguous_,
            fmt::format("may be {} or {}, and no cell shows which", number ? number->by_point : 0,
                        number ? number->by_comma : 0),
            R"(set `data.decimal` to "." for the first, or to "," for the second)");
  if (!after_training_) open_ = std::exchange(doubt_, nullptr);
}

void NumberReader::watch_unit(std::string_view unit, std::string_view cell, std::int64_t line) {
  if (of_fractions_ && is_percent(unit)) return;
  if (unit_.empty() && !(after_training_ && is_percent(unit))) unit_ = unit;
  if (is_percent(unit) && !first_percentage_) first_percentage_ = locate(cell, line);
  if (unit == unit_ || doubt_) return;
  set_doubt(locate(cell, line),
            unit_.empty() ? "is a percentage, which the training rows' numbers are not"
                          : fmt::format("is not in {}, as others are", excerpt(unit_)),
            "write the column in one unit everywhere");
}

void NumberReader::check_percentages(std::int64_t amounts) {
  if (percentages_ == 0 || percentages_ + typed_percentages_ == amounts) return;
  set_doubt(first_percentage_, "is a percentage, and beside it a plain 5 may be 5% or 500%",
            "write the sign in all cells or in none");
}

char NumberReader::mark_of(const StyledNumber& number, std::string_view cell, std::int64_t line) {
  const bool has_comma = cell.find(',') != std::string_view::npos;
  char mark = number.proven_mark();
  if (number.is_ambiguous()) {
    if (!ambiguous_) {
      ambiguous_ = locate(cell, line);
      if (mark_ == '\0') choose_mark(has_comma ? ',' : '.', number.unit);
      check_agreement("data.decimal");
    }
    mark = mark_;
  } else if (mark != '\0' && (mark_ == '\0' || mark == mark_)) {
    mark_ = mark;
    open_.reset();
  } else if (mark != '\0' && !contrary_) {
    contrary_ = locate(cell, line);
    check_agreement("data.decimal");
  }
  if (has_comma || mark == ',') mark_shown_ = mark;
  return mark;
}

double NumberReader::read(std::string_view cell, std::int64_t line) {
  if (missing_.has_spelling(cell)) return NAN;
  const double plain = number_or_nan(cell);
  if (typed_ && type_of(cell) != CellType::text && !std::isnan(plain)) {
    if (missing_.has(cell, plain)) return NAN;
    if (type_of(cell) == CellType::percentage && plain != 0) ++typed_percentages_;
    return plain;
  }
  if (!std::isnan(plain) && mark() == '.' && takes_as_it_is(cell, plain)) return plain;
  std::optional<StyledNumber> number = parse_styled(cell);
  if (!std::isnan(plain) && !number) number = {plain, plain};  // As "1." is.
  if (!number || (number->strange_unit && (!takes_strange_unit_ || number->unit != unit_))) {
    // pandas leaves out the time only if all of a column's durations are whole days.
    if (const auto time = unit_ == "days" ? parse_time(cell) : std::nullopt;
        time && time->zone == kDurationZone) {
      return time->seconds[0] / kDaySeconds;
    }
    return is_missing_word(cell) ? NAN : HUGE_VAL;
  }
  if (!number->unit.empty()) watch_unit(number->unit, cell, line);
  const char mark = mark_of(*number, cell, line);
  const double value = mark == ',' ? number->by_comma : number->by_point;
  if (missing_.has(cell, value)) return NAN;
  if (value != 0 && is_percent(number->unit)) ++percentages_;
  return value;
}

double NumberReader::read(const TableRows& row) {
  enter(row.file());
  const std::string_view cell = row[column_];
  const std::int64_t before = percentages_ + typed_percentages_;
  const double value = read(cell, row.line());
  if (std::isinf(value)) refuse_number(row.where(column_), name_, cell, false);
  if (is_percent(unit_) && std::abs(value) > 0 && percentages_ + typed_percentages_ == before) {
    set_doubt(
        locate(cell, row.line()),
        fmt::format("may be {0}{1} or a fraction, since the training rows have {1}", cell, unit_),
        "write it with its sign");
  }
  if (doubt() != nullptr) throw Error(*doubt());
  return value;
}

double NumberReader::read(const TableRows& row, double centre, double reach) {
  const double value = read(row);
  if (rules_ == PreprocessingRules::first || !is_unseen_code(value, centre, reach)) return value;
  set_doubt(locate(row[column_], row.line()),
            "lies far from the training rows' values, and may stand for a missing one",
            "list it in `data.missing`, or empty those cells");
  throw Error(*doubt());
}

DateReader::DateReader(std::string name, std::size_t column, MissingValues missing,
                       const Dialect* usual, PreprocessingRules rules)
    : CellReader(std::move(name), column, std::move(missing), usual, rules),
      usual_(usual != nullptr ? usual->date_order : std::nullopt) {}

void DateReader::enter(const Table::File& file) {
  if (!begin(file)) return;
  order_ = first_known(file, file.stated.date_order, file.format_of(column_).date_order,
                       file.formats.overall.date_order);
  constexpr DateOrder kByYear = DateOrder::year_month_day;
  const CellFormat formats = file.format_of(column_);
  const auto expected = file.stated.date_order ? file.stated.date_order : usual_;
  if (expected == kByYear && formats.year_first_fits) order_ = kByYear;
  may_start_with_year_ = !expected && formats.year_first_is_likelier && order_ != kByYear;
}

double DateReader::read_typed(std::string_view cell) const {
  const TableLayout& layout = file_->layout;
  if (!layout.is_typed() || type_of(cell) != CellType::number) return NAN;
  const double number = number_or_nan(cell);
  if (unit_ == kDurationZone) {
    if (layout.format == TableFormat::workbook)
      return std::round(number * kDaySeconds * 1000) / 1000;
    return layout.format == TableFormat::json ? number / 1000 : NAN;
  }
  const bool milliseconds =
      layout.format == TableFormat::json && std::abs(number) < 1e13 &&
      layout.keys[file_->positions[column_]].epoch != ColumnKey::Epoch::unknown;
  return milliseconds ? std::floor(number / 1000) : NAN;
}

double DateReader::read_stray(std::string_view cell, std::int64_t line) {
  if (is_missing_word(cell)) return NAN;
  if (const double seconds = read_typed(cell); !std::isnan(seconds)) return seconds;
  const std::optional<StyledNumber> number = parse_styled(cell);
  if (number && number->unit == "days" && unit_ == kDurationZone)
    return number->by_point * kDaySeconds;
  if (number && number->unit.empty() && unit_ != kDurationZone) {
    const double seconds = time_of_number(std::fmin(number->by_point, number->by_comma));
    if (!std::isnan(seconds)) return seconds;
  }
  if (strays_++ > 0) return NAN;
  set_doubt(locate(cell, line), "is no date, as the other cells are",
            "write it as 2024-01-31, list its value in `data.missing`, or set `data.types`");
  return NAN;
}

double DateReader::read(std::string_view cell, std::int64_t line) {
  if (missing_.has(cell)) return NAN;
  const std::optional<ParsedTime> time = parse_time(cell);
  if (!time) return read_stray(cell, line);
  const double seconds = time->needs_order ? read_in_order(*time, cell, line) : time->seconds[0];
  if (rules_ == PreprocessingRules::first) return seconds;
  if (file_->layout.is_typed() && is_instant(cell)) return seconds;
  // From 2035 to 2049, a year of two digits is as likely to be a year of birth.
  if (seconds >= 2'051'222'400 && seconds < 2'524'608'000 && !time->partial && !doubt_) {
    const std::string year = format_date(seconds).substr(0, 4);
    if (cell.find(year) == std::string_view::npos) {
      set_doubt(locate(cell, line), fmt::format("may be in {} or in 19{}", year, year.substr(2)),
                "write the years with four digits, or list the column in `data.ignore`");
    }
  }
  if (unit_.empty()) unit_ = time->zone;
  if (!time->zone.empty() && time->zone != unit_ && !doubt_) {
    set_doubt(
        locate(cell, line),
        fmt::format("has {}, and others have {}, so they cannot be compared", time->zone, unit_),
        "write all alike: with an offset such as +01:00, with none, or a duration as 0:39:52");
  }
  return seconds - time->offset + (time->partial ? time->fraction : 0);
}

double DateReader::read_in_order(const ParsedTime& time, std::string_view cell, std::int64_t line) {
  constexpr DateOrder kByDay = DateOrder::day_month_year;
  constexpr DateOrder kByMonth = DateOrder::month_day_year;
  const auto doubt_between = [&](DateOrder one, DateOrder other, const char* keys) {
    set_doubt(locate(cell, line),
              fmt::format("may be {} or {}, and no other cell shows which",
                          format_date(time.in(one)), format_date(time.in(other))),
              fmt::format("set `data.date_order` to {}, or write the dates as 2024-01-31", keys));
  };
  if (time.is_ambiguous() && !ambiguous_) {
    ambiguous_ = locate(cell, line);
    if (!order_) order_ = time.dotted ? kByDay : usual_;
    if (!order_) doubt_between(kByDay, kByMonth, "`dmy` or `mdy`");
    check_agreement("data.date_order");
  }
  DateOrder order = time.fits(kByDay) ? kByDay : kByMonth;
  if (const auto known = order_ ? order_ : usual_; known && time.fits(*known)) {
    order = *known;
  } else if (!time.fits(order)) {
    return read_stray(cell, line);
  } else if (order_ && !contrary_) {
    contrary_ = locate(cell, line);
    check_agreement("data.date_order");
  }
  if (!order_shown_ && time.in(kByDay) != time.in(kByMonth)) {
    if (!order_ && !doubt_) order_ = order;
    order_shown_ = order;
    example_ = fmt::format("{} as {}", excerpt(cell), format_date(time.in(order)));
  }
  if (may_start_with_year_ && !doubt_ && time.fits(DateOrder::year_month_day) &&
      time.in(order) != time.in(DateOrder::year_month_day))
    doubt_between(order, DateOrder::year_month_day, "`dmy`, `mdy` or `ymd`");
  return time.in(order);
}

double DateReader::read(const TableRows& row) {
  enter(row.file());
  const double seconds = read(row[column_], row.line());
  if (doubt_) throw Error(*doubt_);
  return seconds;
}

}  // namespace gpurun
