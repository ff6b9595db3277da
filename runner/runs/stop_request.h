#pragma once

#include <filesystem>

// `gpurun stop` speaks to a run through a file in its folder. Unlike a signal, that reaches a run
// in a container or on another host, and never a stranger that has inherited its process id.
namespace gpurun {

void request_stop(const std::filesystem::path& folder);
/// Whether there was a request; it is withdrawn.
bool take_stop_request(const std::filesystem::path& folder);

}  // namespace gpurun
