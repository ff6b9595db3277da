#pragma once

#include <memory>

#include "trainer/backend/backend.h"
#include "trainer/backend/cuda/gpu.h"

namespace gpurun::cuda {

/// The first run launches each task, which also lets the libraries load what they need. The second
/// records them as CUDA graphs, which it and all later runs replay.
[[nodiscard]] std::unique_ptr<Executable> make_executable(const Program& program, Gpu& gpu);

}  // namespace gpurun::cuda
