#pragma once

#include <cstdint>

#include "trainer/program/program.h"

namespace gpurun {

/// The scratch memory that the CPU back end takes for `program`, beside the arena.
[[nodiscard]] std::int64_t cpu_workspace_bytes(const Program& program, int threads);

}  // namespace gpurun
