#pragma once

#include <unistd.h>

#include <filesystem>

#include "common/core/files.h"
#include "runner/runs/run_files.h"

// `gpurun stop` speaks to a run through a file in its folder. Unlike a signal, that reaches a run
// in a container or on another host, and never a stranger that has inherited its process id.
namespace gpurun {

inline void request_stop(const std::filesystem::path& folder) {
  write_atomically(folder / run_files::kStop, "");
}
/// Whether there was a request; it is withdrawn.
inline bool take_stop_request(const std::filesystem::path& folder) {
  return ::unlink((folder / run_files::kStop).c_str()) == 0;
}

}  // namespace gpurun
