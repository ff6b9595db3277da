#pragma once

#include <filesystem>

namespace gpurun {

/// One worker's life: it asks the agent at `socket` for its work, trains, and reports the outcome
/// or the failure. Returns the exit code.
[[nodiscard]] int run_worker(const std::filesystem::path& socket);

}  // namespace gpurun
