#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "trainer/data/dictionary.h"
#include "trainer/data/preprocessing.h"
#include "trainer/data/table/cells.h"
#include "trainer/data/table/table_rows.h"
#include "trainer/data/text/tokens.h"

namespace gpurun {

/// Turns the rows of a table into the inputs of records, by a `Preprocessing` alone.
class RowEncoder {
 public:
  /// `preprocessing` must outlive this. A column that `table` lacks is an error at `where`.
  RowEncoder(const Preprocessing& preprocessing, const Table& table, const std::string& where);

  void encode(const TableRows& row, std::span<std::byte> record);

  /// The steps of `encode`, for cells that are parsed already. NaN is a missing number.
  void put_number(std::size_t feature, double value, std::span<std::byte> record) const;
  [[nodiscard]] std::int32_t slot_of(std::size_t feature, std::string_view category) const;
  [[nodiscard]] std::int32_t other_slot(std::size_t feature) const;
  void put_slot(std::size_t feature, std::int32_t slot, std::span<std::byte> record) const;

  /// Warns of columns in which most of the encoded rows were unlike the training rows.
  void warn_about_strangers(std::string_view source, std::vector<Notice>& warnings) const;

 private:
  struct Column {
    const Feature* feature = nullptr;
    std::size_t column = 0;
    MissingValues missing;
    std::size_t position = 0;  ///< In the record, in four-byte values.
    std::int32_t first_slot = 0;
    Dictionary categories;
    std::int64_t strangers = 0;  ///< Unknown categories, or missing numbers that have no flag.
  };

  std::vector<Column> columns_;
  Column text_column_;
  std::optional<TextEncoder> text_;
  std::int64_t rows_ = 0;
};

}  // namespace gpurun
