#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "runner/agent/agent_messages.h"

// How a process's end is put to the user.
namespace gpurun {

/// "exited with code 3"
[[nodiscard]] std::string describe_exit(const Exited& exited);
/// "SIGTERM"
[[nodiscard]] std::string signal_name(int signal);

/// A log's last lines, to follow the cause of a failure; empty if it has none.
[[nodiscard]] std::string quote_log(std::string_view log, std::size_t most_lines);

/// A log's first words, to follow a cause that has only one line; empty if it has none.
[[nodiscard]] std::string quote_in_line(std::string_view log);

/// The cause without the lines of `quote_log`.
[[nodiscard]] std::string without_log(std::string cause);

}  // namespace gpurun
