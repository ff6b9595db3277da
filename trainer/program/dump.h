#pragma once

#include <string>

#include "trainer/program/program.h"

namespace gpurun {

/// A line for each operation, with what it reads and writes: "matmul 8x4x7, relu: t0 @256 -> t1".
/// A tensor goes by its offset once it has one.
[[nodiscard]] std::string dump(const Program& program);

}  // namespace gpurun
