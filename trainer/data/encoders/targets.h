#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/notice.h"
#include "trainer/data/encoders/category.h"
#include "trainer/data/encoders/scaling.h"
#include "trainer/data/sources/array/array_reader.h"
#include "trainer/data/sources/table/cell_readers.h"
#include "trainer/onnx/writer.h"

namespace gpurun {

inline constexpr std::int64_t kMostClasses = 100'000;

/// The classes of a target: ordered by value if all are numbers, else by their bytes.
class Classes {
 public:
  /// `labels` are distinct, in any order.
  explicit Classes(std::vector<std::string> labels);

  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  /// The class with this name or, among numbers, this value.
  [[nodiscard]] std::optional<std::int32_t> find(std::string_view label) const;
  /// As `find`, but also the one class that differs only in case or a final full stop. Such
  /// matches are remembered for `report_matches`.
  [[nodiscard]] std::optional<std::int32_t> match(std::string_view label);
  [[noreturn]] void refuse_label(std::string where, std::string_view label) const;
  /// Says how the labels of `source` were matched since the last report, if not exactly.
  void report_matches(std::string_view source, std::vector<Notice>& notices);

 private:
  std::vector<std::string> names_;
  CategoryIndex by_spelling_;
  std::map<std::string, std::int32_t, std::less<>> matched_;
};

/// Where a table has its targets, and how they are written.
struct TargetColumns {
  std::vector<std::size_t> columns;
  std::vector<MissingValues> missing;  ///< For each of them.
  bool of_numbers = true;              ///< Then `NA` and the like are missing too.
  /// The classes, if they are numbers: a file may write those in another style.
  std::map<double, std::string> by_value;
};

/// A class becomes its number, each of several labels 1 or 0, and a number its distance from the
/// mean in deviations. What it has learnt is its `TargetInfo`, which the weights file holds beside
/// the preprocessing.
class TargetEncoder {
 public:
  explicit TargetEncoder(TargetInfo info);

  [[nodiscard]] const TargetInfo& info() const { return info_; }
  /// Sets a regression's scaling, from the training rows' values of each output.
  void fit(std::span<const Moments> outputs);

  /// Says where the rows of tables have their targets. `dialect` is the training table's.
  void bind(TargetColumns columns, const Dialect& dialect, PreprocessingRules rules);
  /// Whether the row lacks a target.
  [[nodiscard]] bool is_missing(const TableRows& row) const;

  /// Each sets a record's target. A label that is no class is an error.
  void encode(const TableRows& row, std::span<std::byte> target);
  /// This one reads the array's next row.
  void encode(ArrayReader& array, std::span<std::byte> target);
  void encode(std::string_view label, const std::function<std::string()>& where,
              std::span<std::byte> target);
  [[nodiscard]] float encode(std::size_t output, double value) const {
    return standardise(value, info_.mean[output], info_.scale[output]);
  }
  /// Says how the labels of `source` were matched since the last report, if not exactly.
  void report_matches(std::string_view source, std::vector<Notice>& notices) {
    classes_.report_matches(source, notices);
  }

 private:
  void encode_labels(const TableRows& row, std::span<std::byte> target);
  /// Only tables can give a row several labels.
  void refuse_labels(const std::function<std::string()>& where) const;

  TargetInfo info_;
  Classes classes_;
  std::vector<std::int32_t> outputs_;  ///< Of each of `classes_`.
  TargetColumns table_;
  std::vector<NumberReader> readers_;  ///< Of each of its columns.
};

/// A model's `outputs` as probabilities, or as doubles in the targets' own units.
[[nodiscard]] std::string export_targets(onnx::Writer& graph, const TargetInfo& target,
                                         const std::string& outputs);

/// Refuses targets that are not one for each of the `rows` in the file named `inputs`.
void require_row_for_each(const ArrayReader& targets, std::int64_t rows, const std::string& inputs);
/// The class that the next row names: by a number or a string, or as one-hot.
[[nodiscard]] std::string next_class(ArrayReader& reader);

}  // namespace gpurun
