#pragma once

#include <filesystem>

#include "common/core/descriptor.h"

// Stream sockets at a path of any length. The folder's permissions decide who may connect.
namespace gpurun {

/// The variable that tells a worker where its agent listens.
inline constexpr const char* kAgentSocketVariable = "GPURUN_AGENT_SOCKET";

/// A listening socket that does not block.
[[nodiscard]] Descriptor listen_at(const std::filesystem::path& path);
/// The next waiting connection, or none.
[[nodiscard]] Descriptor accept_from(const Descriptor& listener);
[[nodiscard]] Descriptor connect_to(const std::filesystem::path& path);

}  // namespace gpurun
