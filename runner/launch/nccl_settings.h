#pragma once

#include <vector>

#include "runner/launch/command.h"
#include "runner/plan/gpu_offer.h"

namespace gpurun {

/// NCCL's environment on one of its rungs, for workers and for the doctor's test alike.
[[nodiscard]] std::vector<Variable> nccl_settings(Rung rung);

}  // namespace gpurun
