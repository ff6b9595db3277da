#pragma once

#include <string>
#include <vector>

#include "runner/launch/process_spec.h"
#include "runner/plan/hardware.h"

namespace gpurun {

/// What NCCL is told to do without in this mode.
[[nodiscard]] std::vector<EnvVariable> nccl_switches(AllReduceMode all_reduce);

/// All of NCCL's variables in this mode, for a group that `interface` joins, or that is on one host
/// if it is empty.
[[nodiscard]] std::vector<EnvVariable> nccl_settings(AllReduceMode all_reduce,
                                                     const std::string& interface = "");

/// With `NCCL_COMM_ID`, rank 0 would listen at that address. gpurun hands NCCL's id round itself.
void drop_nccl_address(ProcessSpec& command);

}  // namespace gpurun
