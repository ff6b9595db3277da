#pragma once

#include "trainer/backend/cpu/kernels/kernels.h"

namespace gpurun::conformance {

/// The kernels with AVX-512's widths and tiles, in code that any processor can run.
[[nodiscard]] const cpu::Kernels& sixteen_lane_kernels();

}  // namespace gpurun::conformance
