#include "tests/conformance/cpu/sixteen_lanes.h"

#include "trainer/backend/cpu/kernels/assemble.h"

namespace gpurun::conformance {

const cpu::Kernels& sixteen_lane_kernels() { return cpu::kKernelsOf<cpu::PlainSet<16, 4>>; }

}  // namespace gpurun::conformance
