#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "trainer/data/source/sources.h"
#include "trainer/data/table/rows/table_rows.h"

namespace gpurun {

/// The file that a cell of `table` names: relative to the table's folder, with either kind of
/// slash.
[[nodiscard]] std::string listed_path(const std::filesystem::path& table, std::string_view cell);

/// The same for a cell of the current row; empty if the cell is.
[[nodiscard]] std::string listed_path(const TableRows& row, std::size_t column);

/// Sets the `image_column` and the `examples` of sources that are tables, if the job or its
/// starting weights name such a column, or the first rows show one.
void find_listed_images(const DataRequest& request, Sources& sources);

}  // namespace gpurun
