#pragma once

#include <filesystem>

#include "common/core/descriptor.h"

// Stream sockets at a path of any length. The folder's permissions decide who may connect.
namespace gpurun {

/// The variable that tells a worker where its agent listens.
inline constexpr const char* kAgentSocketVariable = "GPURUN_AGENT_SOCKET";

/// A listening socket that does not block.
[[nodiscard]] Descriptor listen_at(const std::filesystem::path& path);
/// The next waiting connection, or none.
[[nodiscard]] Descriptor accept_from(const Descriptor& listener);
[[nodiscard]] Descriptor connect_to(const std::filesystem::path& path);

/// The variable in which gpurun tells a trainer its rank.
inline constexpr const char* kRankVariable = "GPURUN_RANK";
/// The one in which mpirun and srun tell the process that they start.
inline constexpr const char* kPmixRankVariable = "PMIX_RANK";
/// Where all ranks are on one host: the number of the descriptor of the memory that they share.
inline constexpr const char* kSharedMemoryVariable = "GPURUN_SHARED_MEMORY";

/// This process's rank, known before it joins its group; 0 if the variable is not set.
[[nodiscard]] int launched_rank(const char* variable = kRankVariable);

}  // namespace gpurun
