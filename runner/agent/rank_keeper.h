#pragma once

#include <span>
#include <string>

namespace gpurun {

/// What mpirun or srun starts for each rank: it asks its agent for the rank's trainer, runs that as
/// its child, and tells the agent what it writes and how it ends. Only a parent learns a process's
/// true end, and a launcher passes on neither that nor whole lines, nor gives each host its own
/// variables. `agents` are "FIRST_RANK=SOCKET", in rising order. Returns the trainer's exit code.
[[nodiscard]] int keep_rank(std::span<const std::string> agents);

}  // namespace gpurun
