#include "trainer/data/table/rows/cell_readers.h"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "trainer/data/refuse.h"
#include "trainer/data/table/cells/dates.h"
#include "trainer/data/table/cells/numbers.h"

namespace gpurun {
namespace {

constexpr const char* kSetDecimal = R"(set `data.decimal` to "." or ",")";

/// A key speaks of the training files. In any other file, the cells speak first.
template <typename Value>
Value first_known(const Table::File& file, Value stated, Value of_column, Value of_file) {
  if (stated != Value{} && !file.further) return stated;
  if (of_column != Value{}) return of_column;
  return of_file != Value{} ? of_file : stated;
}

}  // namespace

CellReader::CellReader(std::string name, std::size_t column, MissingValues missing)
    : name_(std::move(name)), column_(column), missing_(std::move(missing)) {}

bool CellReader::begin(const Table::File& file) {
  if (std::exchange(file_, &file) == &file) return false;
  ambiguous_ = contrary_ = {};
  return true;
}

Sighting CellReader::sight(std::string_view cell, std::int64_t line) const {
  return {file_->where(line), std::string(cell)};
}

void CellReader::set_doubt(const Sighting& at, std::string cause, std::string remedy) {
  if (doubt_) return;
  doubt_ = std::make_shared<Diagnosis>(
      Diagnosis{Fault::invalid_data, at.where,
                fmt::format("{} in the column {} {}", excerpt(at.cell), excerpt(name_), cause),
                std::move(remedy)});
}

void CellReader::set_guess(std::string cause, const Sighting& at, std::string_view reading,
                           std::string remedy) {
  if (guess_) return;
  guess_ = std::make_shared<Notice>(Notice{std::move(cause),
                                           fmt::format("{}: {} in the column {} {}", at.where,
                                                       excerpt(at.cell), excerpt(name_), reading),
                                           std::move(remedy)});
}

void CellReader::check_agreement(bool stated, std::string_view key) {
  if (!ambiguous_ || !contrary_) return;
  if (stated) {
    set_guess("key_contradicted", contrary_,
              fmt::format("does not follow `{}`, and is read in the only way that it can be", key),
              "check the key, or correct the cell");
  } else {
    set_doubt(ambiguous_,
              fmt::format("can be read in two ways, and the column has both: see {} at {}",
                          excerpt(contrary_.cell), contrary_.where),
              fmt::format("write all cells of the column alike, or set `{}`", key));
  }
}

NumberReader::NumberReader(std::string name, std::size_t column, MissingValues missing,
                           const Dialect* usual, std::string unit)
    : CellReader(std::move(name), column, std::move(missing)),
      after_training_(usual != nullptr),
      usual_(after_training_ ? usual->decimal.value_or('\0') : '\0'),
      takes_strange_unit_(!unit.empty()),
      unit_(std::move(unit)) {}

void NumberReader::enter(const Table::File& file) {
  if (!begin(file)) return;
  char of_file = file.clues.overall.decimal;
  // Between commas, a quoted "1,5" says little about a plain 1.234 in another column.
  if (of_file == ',' && file.layout.delimiter == ',') of_file = '\0';
  mark_ = first_known(file, file.stated.decimal, file.clues_of(column_).decimal, of_file);
  sure_ = mark_ != '\0';
  // The caller may parse all such cells itself.
  if (mark_ == ',' && file.clues_of(column_).decimal == ',') mark_shown_ = ',';
  unconfirmed_ = false;
}

void NumberReader::choose_mark(bool has_comma, std::string_view unit, const Sighting& at) {
  const char delimiter = file_->layout.delimiter;
  bool guessed = true;
  if (has_comma && file_->clues.overall.decimal == ',') {
    mark_ = ',';
    guessed = false;
  } else if (usual_ != '\0' && (has_comma || delimiter != ',')) {
    mark_ = usual_;
    guessed = false;
  } else if (!has_comma) {
    mark_ = '.';
    guessed = usual_ == ',' || (delimiter == ';' && !after_training_);
  } else if (delimiter == ';') {
    mark_ = ',';  // Spreadsheets write semicolons where the comma is taken.
  } else {
    mark_ = '.';
    guessed = unit != "$" && unit != "£";
    if (guessed && delimiter != ',' && !after_training_) {
      set_doubt(at, "may have a decimal comma or a thousands separator, and no cell shows which",
                kSetDecimal);
    }
  }
  if (!guessed || guess_) return;
  unconfirmed_ = true;
  const bool grouping = has_comma == (mark_ == '.');
  set_guess(has_comma ? "ambiguous_comma" : "ambiguous_point", at,
            grouping ? "is read with a thousands separator, though that may be a decimal mark"
                     : "is read with a decimal mark, though that may be a thousands separator",
            kSetDecimal);
}

void NumberReader::watch_unit(std::string_view unit, std::string_view cell, std::int64_t line) {
  if (unit_.empty()) unit_ = unit;
  if (takes_strange_unit_ || unit == "%" || unit == "‰") ++scaled_cells_;
  if (unit == unit_ || doubt_) return;
  set_doubt(sight(cell, line), fmt::format("is not in {}, as others are", excerpt(unit_)),
            "convert the column to one unit, or list it in `data.ignore`");
}

double NumberReader::read(std::string_view cell, std::int64_t line) {
  if (missing_.has_spelling(cell)) return NAN;
  const double plain = number_or_nan(cell);
  if (!std::isnan(plain) && mark() == '.' && takes_as_it_is(cell, plain)) return plain;
  std::optional<StyledNumber> number = parse_styled(cell);
  if (!std::isnan(plain) && !number) number = {plain, plain};  // As "1." is.
  if (!number || (number->strange_unit && (!takes_strange_unit_ || number->unit != unit_))) {
    return is_missing_word(cell) ? NAN : HUGE_VAL;
  }
  if (!number->unit.empty()) watch_unit(number->unit, cell, line);
  const bool has_comma = cell.find(',') != std::string_view::npos;
  const bool stated = file_->stated.decimal != '\0' && mark_ == file_->stated.decimal;
  char mark = number->proven_mark();
  if (number->is_ambiguous()) {
    if (!ambiguous_) {
      ambiguous_ = sight(cell, line);
      if (mark_ == '\0') choose_mark(has_comma, number->unit, ambiguous_);
      check_agreement(stated, "data.decimal");
    }
    mark = mark_;
  } else if (mark != '\0' && (mark_ == '\0' || mark == mark_)) {
    mark_ = mark;
    sure_ = true;
    if (std::exchange(unconfirmed_, false)) guess_.reset();
  } else if (mark != '\0' && !contrary_) {
    contrary_ = sight(cell, line);
    check_agreement(stated, "data.decimal");
  }
  if (has_comma || mark == ',') mark_shown_ = mark;
  const double value = mark == ',' ? number->by_comma : number->by_point;
  return missing_.has(cell, value) ? NAN : value;
}

double NumberReader::read(const TableRows& row) {
  enter(row.file());
  const std::string_view cell = row[column_];
  const double value = read(cell, row.line());
  if (std::isinf(value)) refuse_number(row.where(), name_, cell, false);
  if (doubt_) throw Error(*doubt_);
  return value;
}

DateReader::DateReader(std::string name, std::size_t column, MissingValues missing,
                       const Dialect* usual, bool numbers_too)
    : CellReader(std::move(name), column, std::move(missing)),
      usual_(usual != nullptr ? usual->date_order : std::nullopt),
      numbers_too_(numbers_too) {}

void DateReader::enter(const Table::File& file) {
  if (!begin(file)) return;
  order_ = first_known(file, file.stated.date_order, file.clues_of(column_).date_order,
                       file.clues.overall.date_order);
  constexpr DateOrder kByYear = DateOrder::year_month_day;
  const Conventions clues = file.clues_of(column_);
  const auto expected = file.stated.date_order ? file.stated.date_order : usual_;
  if (expected == kByYear && clues.year_first_fits) order_ = kByYear;
  may_start_with_year_ = !expected && clues.year_first_is_likelier && order_ != kByYear;
}

double DateReader::read_stray(std::string_view cell, std::int64_t line) {
  if (is_missing_word(cell)) return NAN;
  if (const auto number = numbers_too_ ? parse_styled(cell) : std::nullopt;
      number && number->unit.empty()) {
    const double seconds = time_of_number(std::fmin(number->by_point, number->by_comma));
    if (!std::isnan(seconds)) return seconds;
  }
  if (strays_++ == 0) first_stray_ = sight(cell, line);
  return NAN;
}

double DateReader::read(std::string_view cell, std::int64_t line) {
  if (missing_.has(cell)) return NAN;
  const double seconds = read_filled(cell, line);
  // From 2035 to 2049, a year of two digits is as likely to be a year of birth.
  if (seconds >= 2'051'222'400 && seconds < 2'524'608'000 && !guess_) {
    const std::string date = format_date(seconds);
    if (cell.find(date.substr(0, 4)) == std::string_view::npos && !parse_number(cell)) {
      set_guess("ambiguous_century", sight(cell, line), "is read as " + date,
                "if that is the wrong century, write the years with four digits");
    }
  }
  return seconds;
}

double DateReader::read_filled(std::string_view cell, std::int64_t line) {
  const auto time = parse_time(cell);
  if (!time) return read_stray(cell, line);
  if (!time->needs_order) return time->seconds.front();
  constexpr DateOrder kByDay = DateOrder::day_month_year;
  constexpr DateOrder kByMonth = DateOrder::month_day_year;
  const bool stated = order_ && order_ == file_->stated.date_order;
  if (time->is_ambiguous() && !ambiguous_) {
    ambiguous_ = sight(cell, line);
    if (!order_) order_ = time->dotted ? kByDay : usual_;
    if (!order_) {
      set_doubt(ambiguous_, "may have the day or the month first, and no other cell shows which",
                "set `data.date_order` to `dmy` or `mdy`, or write the dates as 2024-01-31");
    }
    check_agreement(stated, "data.date_order");
  }
  DateOrder order = time->fits(kByDay) ? kByDay : kByMonth;
  if (const auto known = order_ ? order_ : usual_; known && time->fits(*known)) {
    order = *known;
  } else if (!time->fits(order)) {
    return read_stray(cell, line);
  } else if (order_ && !contrary_) {
    contrary_ = sight(cell, line);
    check_agreement(stated, "data.date_order");
  }
  if (!order_shown_ && time->in(kByDay) != time->in(kByMonth)) {
    if (!order_ && !doubt_) order_ = order;
    order_shown_ = order;
    example_ = fmt::format("{} as {}", excerpt(cell), format_date(time->in(order)));
  }
  if (may_start_with_year_ && !guess_) {
    set_guess("ambiguous_year", sight(cell, line),
              fmt::format("is read as {}, though it may start with the year",
                          format_date(time->in(order))),
              "set `data.date_order` to `ymd`, or confirm this with `dmy` or `mdy`");
  }
  return time->in(order);
}

double DateReader::read(const TableRows& row) {
  enter(row.file());
  const double seconds = read(row[column_], row.line());
  if (doubt_) throw Error(*doubt_);
  return seconds;
}

void DateReader::warn_about_strays(std::vector<Notice>& warnings) const {
  if (strays_ == 0) return;
  warnings.push_back(
      {"dates_unread",
       fmt::format("{}: {} in the column {} is no date, and counts as missing ({} in all)",
                   first_stray_.where, excerpt(first_stray_.cell), excerpt(name_),
                   counted(strays_, "such cell")),
       "correct the cell, or list its value in `data.missing`"});
}

}  // namespace gpurun
