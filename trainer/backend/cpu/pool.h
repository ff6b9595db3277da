#pragma once

#include <cstdint>

#include "trainer/backend/cpu/kernels/kernels.h"

namespace gpurun::cpu {

/// Pools some output lines on this thread. They are counted through the rows that start at `x`, `y`
/// and the optional `choice`.
void pool_lines(const Kernels& kernels, const op::Pool& o, Index begin, Index end, const float* x,
                float* y, std::int32_t* choice);

}  // namespace gpurun::cpu
