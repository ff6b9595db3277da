#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "trainer/data/dictionary.h"
#include "trainer/data/sources/csv/layout.h"
#include "trainer/data/sources/json/flat_object.h"
#include "trainer/data/sources/json/object_source.h"
#include "trainer/data/sources/table/row_reader.h"

namespace gpurun {

/// Parses the source's next row into `object`. False at the end.
bool read_object(ObjectSource& source, FlatObject& object);

/// Gives objects as rows, with a cell for each of `keys`. A key that an object lacks is a gap.
class ObjectReader final : public RowReader {
 public:
  ObjectReader(std::unique_ptr<ObjectSource> source, std::vector<ColumnKey> keys);

  bool next() override;
  [[nodiscard]] std::string_view untrimmed(std::string_view cell) const override {
    return typed_.untrimmed(cell);
  }
  [[nodiscard]] std::int64_t position() const override { return source_->position(); }
  [[nodiscard]] std::int64_t size() const override { return source_->size(); }

 private:
  /// `likely` is tried first. Negative if the key is no column.
  [[nodiscard]] std::int32_t column_of(std::string_view key, std::size_t likely) const;
  void take_object();

  std::unique_ptr<ObjectSource> source_;
  std::vector<ColumnKey> keys_;
  Dictionary exact_;  ///< By column.
  Dictionary loose_;
  std::vector<std::int32_t> by_loose_;
  std::vector<std::size_t> constants_;  ///< The columns that have one.
  FlatObject object_;
  TypedRow typed_;
};

}  // namespace gpurun
