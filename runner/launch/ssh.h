#pragma once

#include <chrono>
#include <filesystem>
#include <string>

#include "runner/job/job.h"
#include "runner/launch/process_spec.h"

namespace gpurun {

/// The time that a host gets to accept a connection.
inline constexpr std::chrono::seconds kConnectTimeout{8};

/// Starts an agent on `host`: the program at the path of `gpurun`, or else the one in its PATH. It
/// never asks for a password. `GPURUN_SSH` may name the program and options to use for `ssh`.
[[nodiscard]] ProcessSpec ssh_agent_command(const std::string& host,
                                            const std::filesystem::path& gpurun,
                                            const RecoverySpec& recovery);

/// What to do about the last thing that ssh, or the shell behind it, complained of.
[[nodiscard]] std::string ssh_remedy(const std::string& host, std::string_view complaint);

}  // namespace gpurun
