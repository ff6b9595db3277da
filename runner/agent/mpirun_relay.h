#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace gpurun {

/// What mpirun calls in place of ssh. It hands `words` to the agent at `socket`, for the agent of
/// `host` to run, and returns without waiting for that: the supervisor hears how they fare.
[[nodiscard]] int relay_for_mpirun(const std::filesystem::path& socket, const std::string& host,
                                   std::span<const std::string> words);

}  // namespace gpurun
