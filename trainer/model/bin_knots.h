#pragma once

#include <cstdint>
#include <vector>

#include "common/core/records.h"

namespace gpurun {

/// The `knots` [3, numbers, bins] of `op::BinnedInputs`, for all numbers of these records. A bin
/// holds about as many rows as any other, and its ramp has a mean of zero. A number with few values
/// needs fewer bins, and the rest give zero.
[[nodiscard]] std::vector<float> fit_bin_knots(const Records& records, std::int64_t bins);

}  // namespace gpurun
