#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runner/devices/library_search.h"
#include "runner/devices/probe_results.h"

// What the kernel's files say about GPUs. `root` is the folder that holds `proc` and `sys`.
namespace gpurun {

[[nodiscard]] SystemState read_system_state(const Environment& environment,
                                            const std::filesystem::path& root = "/");

/// Those of `allowed` that lie near the PCI device; empty if the system does not say.
[[nodiscard]] std::vector<int> cpus_near(const std::string& bus_id, const std::vector<int>& allowed,
                                         const std::filesystem::path& root = "/");

}  // namespace gpurun
