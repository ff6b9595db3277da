#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "trainer/data/source/sources.h"
#include "trainer/data/store/store_file.h"

namespace gpurun {

/// One file in a class folder, as a row of the store.
struct FolderRow {
  const std::string* path = nullptr;
  Split split = Split::train;
  std::int32_t label = 0;
};

/// All rows of a store of class folders.
struct FolderRows {
  std::vector<FolderRow> rows;  ///< The files of `data.train`, then of the other splits.
  RowCounts counts{};
};

/// Takes the classes from the names of the training folders, and chooses the validation rows. Sets
/// the target of `dataset`. Refuses the keys that only a table can have.
[[nodiscard]] FolderRows label_examples(const DataRequest& request, const Sources& sources,
                                        Dataset& dataset);

}  // namespace gpurun
