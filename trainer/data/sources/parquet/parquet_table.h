#pragma once

#include <filesystem>
#include <memory>

#include "trainer/data/sources/csv/layout.h"
#include "trainer/data/sources/json/object_source.h"
#include "trainer/data/sources/table/row_reader.h"

// A Parquet file as a table. DuckDB decodes it, and gives its rows as JSON objects.
namespace gpurun {

[[nodiscard]] TableLayout parquet_layout(const std::filesystem::path& file);
[[nodiscard]] std::unique_ptr<RowReader> open_parquet_rows(const std::filesystem::path& file,
                                                           const TableLayout& layout);
/// The rows with their lists and structures whole. Only `next` gives them the columns' names.
[[nodiscard]] std::unique_ptr<ObjectSource> open_parquet_objects(const std::filesystem::path& file);

}  // namespace gpurun
