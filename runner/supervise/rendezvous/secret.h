#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

#include "runner/launch/process_spec.h"

// What the nodes of one user's jobs know, and nobody else.
namespace gpurun {

/// `GPURUN_RDZV_SECRET`, or else the text of ~/.config/gpurun/rdzv-secret. That file is made if the
/// home folder is on a network file system, where all nodes will find it. Empty if there is none.
[[nodiscard]] std::string find_secret(const EnvironmentMap& environment);

/// Gives the file a random text that only its owner can read, unless it has a text already. Several
/// hosts may try at once. Where nothing can be written, there is no file.
void make_secret(const std::filesystem::path& file);

/// From the kernel, and fit for keys.
[[nodiscard]] std::string random_bytes(std::size_t count);

}  // namespace gpurun
