#pragma once

namespace gpurun {

/// The variable in which gpurun tells a trainer its rank.
inline constexpr const char* kRankVariable = "GPURUN_RANK";
/// The one in which mpirun and srun tell the process that they start.
inline constexpr const char* kPmixRankVariable = "PMIX_RANK";
/// Where all ranks are on one host: the number of the descriptor of the memory that they share.
inline constexpr const char* kSharedMemoryVariable = "GPURUN_SHARED_MEMORY";

/// This process's rank, known before it joins its group; 0 if the variable is not set.
[[nodiscard]] int launched_rank(const char* variable = kRankVariable);

}  // namespace gpurun
