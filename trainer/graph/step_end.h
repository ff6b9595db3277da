#pragma once

#include "trainer/graph/compiler.h"

namespace gpurun {

/// Makes a placed training pass the last of its step: the ranks add up their gradients and totals,
/// and the optimiser updates the weights.
void end_step(Program& program, const FlatLayout& flat, const ArenaLayout& layout,
              const Objective& objective, const CompileOptions& options);

}  // namespace gpurun
