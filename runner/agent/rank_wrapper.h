#pragma once

#include <filesystem>
#include <span>
#include <string>

// A rank wrapper asks its agent for a rank's trainer, runs that as its child, and tells the agent
// what it writes and how it ends.
namespace gpurun {

/// What mpirun or srun starts for each rank. Only a parent learns a process's true end, and a
/// launcher passes on neither that nor whole lines, nor gives each host its own variables. `agents`
/// are "FIRST_RANK=SOCKET", in rising order. Returns the trainer's exit code.
[[nodiscard]] int wrap_rank(std::span<const std::string> agents);

/// On one host it takes the launcher's place: it wraps all `count` ranks, and gives them memory to
/// share. mpirun would listen on every interface, whatever it is told.
[[nodiscard]] int wrap_all_ranks(const std::filesystem::path& socket, int count);

}  // namespace gpurun
