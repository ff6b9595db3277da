#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "trainer/data/source/sources.h"
#include "trainer/data/table/table_rows.h"

namespace gpurun {

/// The file that a cell of `table` names: relative to the table's folder, with either kind of
/// slash.
[[nodiscard]] std::string listed_path(const std::filesystem::path& table, std::string_view cell);

/// Calls `visit(row, path)` for each row of `files`, which have the columns of `train`. The path is
/// empty where the cell is.
void for_each_listed(std::span<const std::filesystem::path> files, const DataSpec& spec,
                     const Table& train, std::size_t column,
                     const std::function<void(const TableRows&, std::string)>& visit);

/// Sets the `image_column` and the `examples` of sources that are tables, if the job or its
/// starting weights name such a column, or the first rows show one.
void find_listed_images(const DataRequest& request, Sources& sources);

}  // namespace gpurun
