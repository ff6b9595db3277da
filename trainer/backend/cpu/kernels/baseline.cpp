#include "trainer/backend/cpu/kernels/assemble.h"

namespace gpurun::cpu {

const Kernels& baseline_kernels() { return kKernelsOf<PlainSet<4, 2>>; }

}  // namespace gpurun::cpu
