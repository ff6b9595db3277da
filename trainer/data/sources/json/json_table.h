#pragma once

#include <filesystem>
#include <memory>

#include "trainer/data/sources/csv/layout.h"
#include "trainer/data/sources/table/row_reader.h"

// JSON Lines, or an array of objects, as a table.
namespace gpurun {

/// Reads the whole file for its keys; of a pipe, only as much as can be read again.
[[nodiscard]] TableLayout json_layout(const std::filesystem::path& file, const DataSpec& spec);
[[nodiscard]] std::unique_ptr<RowReader> open_json_rows(const std::filesystem::path& file,
                                                        const TableLayout& layout);

}  // namespace gpurun
