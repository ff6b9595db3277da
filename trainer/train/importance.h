#pragma once

#include <cstdint>
#include <vector>

#include "trainer/train/replica.h"

namespace gpurun {

/// The rise in the validation loss when each column of a table is shuffled, the highest first.
/// Nothing for other data. The rows that it scores go by the `steps` that were trained, and not by
/// time or workers. Of a table that is too wide for those, only the likeliest columns are measured.
/// All ranks must call it.
[[nodiscard]] std::vector<ColumnImportance> measure_importance(const TrainingSetup& setup,
                                                               std::int64_t steps,
                                                               Replica& replica);

}  // namespace gpurun
