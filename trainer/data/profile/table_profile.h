#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "trainer/data/profile/column_profile.h"
#include "trainer/data/profile/parsed_columns.h"

namespace gpurun {

/// A target of whole numbers may be taken for classes if it has no more values than this.
inline constexpr std::int64_t kMostAutoClasses = 20;

/// The training table, parsed once. Rows without a target are left out.
struct TableProfile {
  std::vector<ColumnProfile> columns;  ///< The targets, then the inputs.
  ParsedColumns parsed;                ///< A column for each entry of `columns`.
  std::vector<double> split_keys;      ///< Per row, if there is a `validation.column`.
  std::int64_t rows_without_target = 0;
  std::vector<Notice> notices;
};

/// The conventions that the profiled numbers and dates have shown, or that the job states.
[[nodiscard]] Dialect dialect_of(const TableProfile& profile, const DataSpec& spec);

/// Profiles the targets and `inputs`. Large data spills into `scratch_folder`.
[[nodiscard]] TableProfile profile_table(const Table& train, const ColumnRoles& roles,
                                         std::span<const std::size_t> inputs,
                                         const DataRequest& request,
                                         const std::filesystem::path& scratch_folder);

}  // namespace gpurun
