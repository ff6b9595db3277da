#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/sources/table/cells.h"
#include "trainer/data/sources/table/table.h"

namespace gpurun {

/// What the job says about one column.
struct ColumnRole {
  bool target = false;
  bool input = false;         ///< It may be used, if its cells allow.
  bool named_by_job = false;  ///< The job names it in `features` or `types`.
  bool lists_labels = false;  ///< It is a target in which an empty cell says that there are none.
  std::string left_out;       ///< Why it is no input.
  std::optional<ColumnType> type;
  MissingValues missing;
  PreprocessingRules rules = PreprocessingRules::current;
  bool may_be_bag = false;  ///< The model takes free text beside other columns.
};

/// The job's keys that name columns, checked against the training table.
struct ColumnRoles {
  std::vector<ColumnRole> of;  ///< By column.
  std::vector<std::size_t> targets;
  std::optional<std::size_t> split_key;  ///< `validation.column`
  std::vector<std::size_t> texts;        ///< `text.column`

  [[nodiscard]] std::vector<std::size_t> inputs() const;
};

[[nodiscard]] ColumnRoles assign_roles(const Table& train, const DataRequest& request);
/// The column that the job names in `data.KEY.column`, where `key` is "text" or "image". One that
/// is no input is an error.
[[nodiscard]] std::size_t input_column(const Table& train, const ColumnRoles& roles,
                                       const KeyLocations& places, std::string_view key,
                                       const std::string& name);

}  // namespace gpurun
