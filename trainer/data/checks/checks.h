#pragma once

#include <string>
#include <vector>

#include "trainer/data/dataset.h"

namespace gpurun {

class ArrayReader;

/// Signs that a dataset will not train well, from its records and preprocessing alone. Inputs are
/// judged on a seeded sample, so that the time does not grow with them.
[[nodiscard]] std::vector<Notice> check_data(const Dataset& dataset);

/// Refuses a file of targets with a code for "missing" among them. For a `trained` regression, that
/// is only a value unlike any that it has learnt; else it is for a job without `data.task`.
void refuse_missing_codes(ArrayReader& targets, const TargetInfo* trained = nullptr);
/// For such a job: refuses whole numbers, now `classes`, that may as well be amounts.
void refuse_amounts(const ArrayReader& targets, const std::vector<std::string>& classes);

}  // namespace gpurun
