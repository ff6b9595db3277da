#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/core/error.h"
#include "trainer/data/preprocessing.h"
#include "trainer/data/table/cells/cells.h"
#include "trainer/data/table/rows/table_rows.h"

namespace gpurun {

/// A cell for a message. It is false until it is set.
struct Sighting {
  std::string where;
  std::string cell;

  explicit operator bool() const { return !where.empty(); }
};

/// What the readers of numbers and of dates share. A cell that can be read in one way only is read
/// so. The others follow the job's key, their column, their file, and then the training data.
class CellReader {
 public:
  /// Why some cell may have been misread, or null. Its values must not be used then.
  [[nodiscard]] const Diagnosis* doubt() const { return doubt_.get(); }
  /// Says how an ambiguous cell was read where nothing showed its meaning; or null.
  [[nodiscard]] const Notice* guess() const { return guess_.get(); }

 protected:
  CellReader(std::string name, std::size_t column, MissingValues missing);

  /// Forgets what holds for one file. False if `file` is the one being read.
  bool begin(const Table::File& file);
  [[nodiscard]] Sighting sight(std::string_view cell, std::int64_t line) const;
  void set_doubt(const Sighting& at, std::string cause, std::string remedy);
  void set_guess(std::string cause, const Sighting& at, std::string_view reading,
                 std::string remedy);
  /// Once a file has both an ambiguous cell and one of the other convention, that is a doubt; or,
  /// where the job states the convention, a warning.
  void check_agreement(bool stated, std::string_view key);

  std::string name_;
  std::size_t column_;
  MissingValues missing_;
  const Table::File* file_ = nullptr;
  Sighting ambiguous_;  ///< The first such cell of the file.
  Sighting contrary_;
  std::shared_ptr<const Diagnosis> doubt_;
  std::shared_ptr<const Notice> guess_;
};

/// Reads one column's numbers in any style.
class NumberReader : public CellReader {
 public:
  /// `usual` is the training data's, for other files. `unit` may follow a number, as any currency
  /// or percent sign may.
  NumberReader(std::string name, std::size_t column, MissingValues missing,
               const Dialect* usual = nullptr, std::string unit = {});

  /// The row's number, or NaN if it is missing. A word or a doubt is an error.
  [[nodiscard]] double read(const TableRows& row);

  /// The steps of that, which refuse nothing. A word is infinity.
  void enter(const Table::File& file);
  [[nodiscard]] double read(std::string_view cell, std::int64_t line);
  /// A cell of digits and this mark may be parsed by the caller, if `takes_as_it_is` agrees.
  [[nodiscard]] char mark() const { return mark_ == '\0' ? '.' : mark_; }
  [[nodiscard]] bool takes_as_it_is(std::string_view cell, double value) const {
    const auto three_decimals = [&] { return cell.size() > 4 && cell[cell.size() - 4] == mark(); };
    return !unconfirmed_ && (ambiguous_ || !three_decimals()) && !missing_.has(cell, value);
  }
  /// Whether it would agree for all of some cells.
  [[nodiscard]] bool takes_all_as_they_are(bool three_decimals) const {
    return !unconfirmed_ && (ambiguous_ || !three_decimals) && missing_.declared().empty();
  }

  /// The decimal mark of the cells with a comma; 0 if none had one.
  [[nodiscard]] char mark_shown() const { return mark_shown_; }
  /// Whether a key or another cell stands behind the reading of "12.500".
  [[nodiscard]] bool is_sure() const { return sure_; }
  [[nodiscard]] const Sighting& first_ambiguous() const { return ambiguous_; }
  [[nodiscard]] const std::string& unit() const { return unit_; }
  /// How many cells had a unit that changes their meaning: any but a currency.
  [[nodiscard]] std::int64_t scaled_cells() const { return scaled_cells_; }

 private:
  void choose_mark(bool has_comma, std::string_view unit, const Sighting& at);
  void watch_unit(std::string_view unit, std::string_view cell, std::int64_t line);

  bool after_training_;
  char usual_;
  char mark_ = '\0';
  char mark_shown_ = '\0';
  bool sure_ = false;
  bool unconfirmed_ = false;  ///< The guess is about this file, and a later cell may confirm it.
  bool takes_strange_unit_;
  std::string unit_;
  std::int64_t scaled_cells_ = 0;
};

/// Reads one column's dates and times as seconds since 1970.
class DateReader : public CellReader {
 public:
  /// With `numbers_too`, a spreadsheet's day number and the like are dates.
  DateReader(std::string name, std::size_t column, MissingValues missing, const Dialect* usual,
             bool numbers_too);

  /// The row's time; NaN if it is missing or no date. A doubt is an error.
  [[nodiscard]] double read(const TableRows& row);

  /// The steps of that, which refuse nothing.
  void enter(const Table::File& file);
  [[nodiscard]] double read(std::string_view cell, std::int64_t line);

  /// The cells that are neither dates nor missing.
  [[nodiscard]] std::int64_t strays() const { return strays_; }
  [[nodiscard]] const Sighting& first_stray() const { return first_stray_; }
  void warn_about_strays(std::vector<Notice>& warnings) const;
  /// The order in which cells that need one were read, and "'1/2/24' as 2024-02-01".
  [[nodiscard]] std::optional<DateOrder> order_shown() const { return order_shown_; }
  [[nodiscard]] const std::string& example() const { return example_; }

 private:
  double read_filled(std::string_view cell, std::int64_t line);
  double read_stray(std::string_view cell, std::int64_t line);

  std::optional<DateOrder> usual_;
  std::optional<DateOrder> order_;
  std::optional<DateOrder> order_shown_;
  bool numbers_too_;
  bool may_start_with_year_ = false;
  std::string example_;
  std::int64_t strays_ = 0;
  Sighting first_stray_;
};

}  // namespace gpurun
