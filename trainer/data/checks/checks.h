#pragma once

#include <vector>

#include "trainer/data/dataset.h"

namespace gpurun {

/// Signs that a dataset will not train well, from its records and preprocessing alone. Inputs are
/// judged on a seeded sample, so that the time does not grow with them.
[[nodiscard]] std::vector<Notice> check_data(const Dataset& dataset);

}  // namespace gpurun
