#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/encoders/feature_layout.h"
#include "trainer/data/encoders/preprocessing.h"
#include "trainer/data/encoders/record.h"
#include "trainer/data/sources/table/cell_readers.h"

namespace gpurun {

/// Whether the model has learnt what a gap in this column means. A text may always be empty.
[[nodiscard]] bool takes_gaps(const Feature& feature);

/// Turns the rows of a table into the inputs of records, by a `Preprocessing` alone.
class RowEncoder {
 public:
  /// `preprocessing` must outlive this. A column that `table` lacks is an error at `where`.
  RowEncoder(const Preprocessing& preprocessing, const Table& table, const std::string& where);

  /// All but an image's pixels.
  void encode(const TableRows& row, std::span<std::byte> record);
  /// Only the part of the record that `FeatureLayout` describes.
  void encode_features(const TableRows& row, std::span<std::byte> part);

  /// The row's text, or its pair, for `Preprocessing::subwords`. Valid until the next row.
  [[nodiscard]] std::span<const std::string_view> texts_of(const TableRows& row);

  /// The steps of `encode`, for cells that are parsed already: a number or time, which is NaN if it
  /// is missing, for each of the `records` that lie end to end.
  void put_numbers(std::size_t feature, std::span<const double> values,
                   std::span<std::byte> records) const;
  /// The category's own slot, else that of the only one which is another spelling of it.
  [[nodiscard]] std::int32_t slot_of(std::size_t feature, std::string_view category) const;
  [[nodiscard]] std::int32_t other_slot(std::size_t feature) const;
  void put_slot(std::size_t feature, std::int32_t slot, std::span<std::byte> record) const {
    put_value(record, columns_[feature].position, slot);
  }

  /// Warns of columns in which many of the encoded rows were unlike the training rows.
  void warn_of_unfamiliar_values(std::string_view source, std::vector<Notice>& warnings) const;

 private:
  struct Column {
    const Feature* feature = nullptr;
    std::size_t column = 0;
    MissingValues missing;
    std::size_t position = 0;  ///< In the record, in four-byte values.
    std::int32_t first_slot = 0;
    CategoryIndex categories;
    std::optional<NumberReader> numbers;
    std::optional<DateReader> dates;
    /// Unknown categories, numbers beyond the knee, and missing ones that have no flag.
    std::int64_t unfamiliar = 0;
  };

  std::vector<Column> columns_;
  std::vector<Column> text_columns_;
  const TextEncoder* text_ = nullptr;
  const SubwordEncoder* subwords_ = nullptr;
  std::vector<std::string_view> texts_;
  FeatureLayout layout_;
  std::int64_t rows_ = 0;
};

/// Adds an input for each feature, and all that `RowEncoder` does to a cell once it is parsed.
/// Returns the vector of the numbers and categories, and for any bags their weights and ids. No
/// input is named `taken`, or like one that the graph's part has already.
[[nodiscard]] onnx::Names export_features(onnx::Writer& graph, const Preprocessing& preprocessing,
                                          const std::string& taken);

}  // namespace gpurun
