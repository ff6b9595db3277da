#pragma once

namespace gpurun {

/// What mpirun starts for each rank: it runs the trainer as its child, and tells the agent what
/// the trainer writes and how it ends. Only a parent learns a process's true end, and mpirun
/// passes on neither that nor whole lines. Returns the trainer's exit code.
[[nodiscard]] int keep_rank();

}  // namespace gpurun
