#pragma once

#include <filesystem>
#include <memory>

#include "trainer/data/sources/csv/layout.h"
#include "trainer/data/sources/json/object_source.h"
#include "trainer/data/sources/table/row_reader.h"

// A Parquet file as a table. DuckDB decodes it, and gives its rows as JSON objects.
namespace gpurun {

[[nodiscard]] TableLayout parquet_layout(const std::filesystem::path& file);
/// Whether the name is that of a field, which shows only in the rows that have its structure.
[[nodiscard]] bool is_within_a_column(const ParquetSchema& schema, std::string_view name);
[[nodiscard]] std::unique_ptr<RowReader> open_parquet_rows(const std::filesystem::path& file,
                                                           const TableLayout& layout);
/// The rows with their lists and structures whole. Only `next` gives them the columns' names.
[[nodiscard]] std::unique_ptr<ObjectSource> open_parquet_objects(const std::filesystem::path& file);

}  // namespace gpurun
