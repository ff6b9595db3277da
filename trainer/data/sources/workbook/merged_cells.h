#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "trainer/data/sources/workbook/sheet_parser.h"

// Cells that are merged down a column show one value in several rows, and only the first has it.
namespace gpurun {

struct MergedCells {
  struct Range {
    std::int64_t first_row;
    std::int64_t last_row;
    std::size_t column;  ///< The leftmost.
  };
  std::vector<Range> ranges;  ///< By their first rows.
};

/// A sheet lists them after its rows, so this reads all of it. Null if it has none.
[[nodiscard]] std::shared_ptr<const MergedCells> find_merged_cells(
    const std::filesystem::path& file, const std::string& part);

/// Gives the later rows of a range its value.
class MergeFiller {
 public:
  explicit MergeFiller(std::shared_ptr<const MergedCells> merged) : merged_(std::move(merged)) {}

  /// Rows come in their order. `typed` has the row's own cells, from `first_column` on.
  void fill(const SheetRow& row, std::size_t first_column, TypedRow& typed);

 private:
  struct Value {
    std::int64_t last_row;
    SheetRow::Cell cell;
  };
  std::shared_ptr<const MergedCells> merged_;
  std::size_t next_ = 0;
  std::map<std::size_t, Value> open_;  ///< By column.
};

}  // namespace gpurun
