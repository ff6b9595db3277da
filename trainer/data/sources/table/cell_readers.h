#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/core/error.h"
#include "trainer/data/sources/table/cells.h"
#include "trainer/data/sources/table/dates.h"
#include "trainer/data/sources/table/table_rows.h"
#include "trainer/data/sources/table/typed_row.h"

namespace gpurun {

struct StyledNumber;

/// A cell for a message. It is false until it is set.
struct LocatedCell {
  std::string where;
  std::string cell;

  explicit operator bool() const { return !where.empty(); }
};

/// What the readers of numbers and of dates share. A cell that can be read in one way only is read
/// so. The others follow the job's key, their column, their file, and then the training data.
class CellReader {
 public:
  /// Why some cell may have been misread, or null. Its values must not be used then.
  [[nodiscard]] const Diagnosis* doubt() const { return doubt_ ? doubt_.get() : open_.get(); }
  /// That of all cells that have one: a currency, a percent sign, a word, or a time zone.
  [[nodiscard]] const std::string& unit() const { return unit_; }

 protected:
  using Doubt = std::shared_ptr<const Diagnosis>;

  /// `usual` is the training data's, for other files.
  CellReader(std::string name, std::size_t column, MissingValues missing, const Dialect* usual,
             PreprocessingRules rules);

  /// Forgets what holds for one file. False if `file` is the one being read.
  bool begin(const Table::File& file);
  [[nodiscard]] LocatedCell locate(std::string_view cell, std::int64_t line) const;
  void set_doubt(const LocatedCell& at, std::string_view cause, std::string remedy);
  /// A file with both an ambiguous cell and one of the other convention is in doubt.
  void check_agreement(std::string_view key);

  std::string name_;
  std::size_t column_;
  MissingValues missing_;
  bool after_training_;
  PreprocessingRules rules_;
  std::string unit_;
  const Table::File* file_ = nullptr;
  LocatedCell ambiguous_;  ///< The first such cell of the file.
  LocatedCell contrary_;
  Doubt doubt_;
  Doubt open_;  ///< One that a later cell of the file may settle.
};

/// Reads one column's numbers in any style.
class NumberReader : public CellReader {
 public:
  /// `unit` may follow a number, as any currency or percent sign may.
  NumberReader(std::string name, std::size_t column, MissingValues missing, const Dialect* usual,
               PreprocessingRules rules, const std::string& unit = {});

  /// The row's number, or NaN if it is missing. A word or a doubt is an error.
  [[nodiscard]] double read(const TableRows& row);
  /// It also refuses a code such as -999 in a later file, beyond `reach` of the training's
  /// `centre`.
  [[nodiscard]] double read(const TableRows& row, double centre, double reach);

  /// The steps of that, which refuse nothing. A word is infinity.
  void enter(const Table::File& file);
  [[nodiscard]] double read(std::string_view cell, std::int64_t line);
  /// A cell of digits and this mark may be parsed by the caller, if `takes_as_it_is` agrees.
  [[nodiscard]] char mark() const { return mark_ == '\0' ? '.' : mark_; }
  [[nodiscard]] bool takes_as_it_is(std::string_view cell, double value) const {
    if (typed_ && type_of(cell) != CellType::text)
      return type_of(cell) == CellType::number && mark() == '.' && !missing_.has(cell, value);
    const auto three_decimals = [&] { return cell.size() > 4 && cell[cell.size() - 4] == mark(); };
    return !open_ && (ambiguous_ || !three_decimals()) && !missing_.has(cell, value);
  }
  /// Whether it would agree for all of some cells.
  [[nodiscard]] bool takes_all_as_they_are(bool three_decimals) const {
    return !typed_ && !open_ && (ambiguous_ || !three_decimals) && missing_.declared().empty();
  }
  /// After the last cell, of which so many were numbers other than 0: "5" is not "5%".
  void check_percentages(std::int64_t amounts);

  /// The decimal mark of the cells with a comma; 0 if none had one.
  [[nodiscard]] char mark_shown() const { return mark_shown_; }
  [[nodiscard]] bool has_decimal_point() const { return mark_ == '.' || typed_fractions_; }
  /// Whether a workbook shows some of them in percent.
  [[nodiscard]] bool has_typed_percentages() const { return typed_percentages_ > 0; }

 private:
  [[nodiscard]] char mark_of(const StyledNumber& number, std::string_view cell, std::int64_t line);
  void choose_mark(char written, std::string_view unit);
  void watch_unit(std::string_view unit, std::string_view cell, std::int64_t line);

  char usual_;
  char mark_ = '\0';
  char mark_shown_ = '\0';
  bool takes_strange_unit_;
  bool of_fractions_;             ///< The training rows had `kFractionSign`.
  bool typed_ = false;            ///< The file's cells are.
  bool typed_fractions_ = false;  ///< Some file has typed numbers with a point.
  /// Those other than 0, in text and typed.
  std::int64_t percentages_ = 0;
  std::int64_t typed_percentages_ = 0;
  LocatedCell first_percentage_;
};

/// Reads one column's dates and times as seconds since 1970, in UTC if they have a zone.
class DateReader : public CellReader {
 public:
  DateReader(std::string name, std::size_t column, MissingValues missing, const Dialect* usual,
             PreprocessingRules rules);

  /// The row's time; NaN if it is missing. A cell that is no date, or a doubt, is an error.
  [[nodiscard]] double read(const TableRows& row);

  /// The steps of that, which refuse nothing.
  void enter(const Table::File& file);
  [[nodiscard]] double read(std::string_view cell, std::int64_t line);

  /// The cells that are neither dates nor missing.
  [[nodiscard]] std::int64_t strays() const { return strays_; }
  /// The order in which cells that need one were read, and "'1/2/24' as 2024-02-01".
  [[nodiscard]] std::optional<DateOrder> order_shown() const { return order_shown_; }
  [[nodiscard]] const std::string& example() const { return example_; }

 private:
  double read_in_order(const ParsedTime& time, std::string_view cell, std::int64_t line);
  /// NaN unless the file's format tells what time this number is.
  [[nodiscard]] double read_typed(std::string_view cell) const;
  double read_stray(std::string_view cell, std::int64_t line);

  std::optional<DateOrder> usual_;
  std::optional<DateOrder> order_;
  std::optional<DateOrder> order_shown_;
  bool may_start_with_year_ = false;
  std::string example_;
  std::int64_t strays_ = 0;
};

}  // namespace gpurun
