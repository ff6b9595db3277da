#pragma once

#include <cstdint>
#include <vector>

#include "trainer/data/dataset.h"

namespace gpurun {

/// How many of the rows have each class, or each label.
[[nodiscard]] inline std::vector<std::int64_t> count_labels(const Records& records,
                                                            const TargetInfo& target) {
  std::vector<std::int64_t> counts(target.classes.size());
  if (target.task == Task::classification) {
    for (const std::int32_t id : records.classes()) ++counts[id];
    return counts;
  }
  for (std::int64_t row = 0; row < records.rows; ++row) {
    for (std::size_t i = 0; i < counts.size(); ++i)
      counts[i] += records.numbers()[row * counts.size() + i] > 0 ? 1 : 0;
  }
  return counts;
}

}  // namespace gpurun
