#pragma once

#include <cstdint>

#include "trainer/program/program.h"

namespace gpurun {

/// The scratch memory that the CPU back end sets aside for `program`, beside the arena. It is
/// reckoned from oneDNN's blocking, so that a plan needs no oneDNN. If a kernel asks for more, it
/// gets it before the first step, and `Usage::peak_bytes` shows that.
[[nodiscard]] std::int64_t cpu_workspace_bytes(const Program& program, int threads);

}  // namespace gpurun
