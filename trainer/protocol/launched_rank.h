#pragma once

namespace gpurun {

/// The variable in which Open MPI tells a process its rank.
inline constexpr const char* kRankVariable = "OMPI_COMM_WORLD_RANK";

/// This process's rank, known before it joins its group; 0 if no launcher gave it one.
[[nodiscard]] int launched_rank();

}  // namespace gpurun
