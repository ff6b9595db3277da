#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/classes.h"
#include "trainer/data/table/rows/cell_readers.h"
#include "trainer/state/model_card.h"

namespace gpurun {

/// Reads the targets of rows that a stored model is scored on, by the rules of a job's test rows.
class Labels {
 public:
  using Where = std::function<std::string()>;

  /// `card` must outlive this. `declared` are further missing values.
  Labels(const ModelCard& card, const DataSpec& declared);

  /// Says which of a table's columns the targets are, before its rows are read.
  void open_table(std::span<const std::size_t> columns, const Preprocessing& trained);

  /// Whether this cell of target column `column` leaves its row without a target.
  [[nodiscard]] bool is_missing(std::size_t column, std::string_view cell) const;
  /// Each appends one value to a record's target. A label that is no class is an error.
  void append(std::string_view label, const Where& where, std::string& target);
  void append(std::size_t column, const TableRows& row, std::string& target);
  void append(std::size_t column, double number, std::string& target) const;
  /// Says how labels were matched to classes, where that was not exactly.
  void report(std::vector<Notice>& notices);

 private:
  const TargetInfo& target_;
  std::vector<MissingValues> missing_;
  std::optional<Classes> classes_;
  std::vector<std::int32_t> outputs_;  ///< Of each of `classes_`.
  bool of_numbers_ = true;
  std::map<double, std::string_view> by_value_;  ///< The classes, if they are numbers.
  std::vector<std::size_t> columns_;
  std::vector<NumberReader> readers_;
};

}  // namespace gpurun
