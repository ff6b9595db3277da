#pragma once

#include "trainer/data/profile/table_profile.h"

namespace gpurun {

/// For a target with a few whole values: whether the table shows that they measure something, as
/// grades and counts do, and are no codes for classes. It goes by all rows, so that all folds
/// agree.
[[nodiscard]] bool target_has_order(const TableProfile& profile);

}  // namespace gpurun
