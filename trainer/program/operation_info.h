#pragma once

#include <string>

#include "trainer/program/program.h"

namespace gpurun {

/// Its kind and size, as in "matmul 128x64x784".
[[nodiscard]] std::string name_of(const Program& program, const Operation& operation);

/// The multiplications and additions of a matmul, a convolution or attention as it is defined,
/// whatever short cut a back end takes; 0 for the other operations. Attention's rows count as
/// equally long.
[[nodiscard]] double flops_of(const Operation& operation);
[[nodiscard]] double flops_of(const Program& program);

}  // namespace gpurun
