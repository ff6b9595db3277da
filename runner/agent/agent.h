#pragma once

#include <string>
#include <vector>

namespace gpurun {

/// `gpurun agent WORDS`. Without words it is the supervisor's hand on this host: it speaks the
/// protocol over its standard input and output, and when the supervisor hangs up or falls silent it
/// ends every process that it started. With words it is one of the agent's helpers.
[[nodiscard]] int run_agent(const std::vector<std::string>& words);

}  // namespace gpurun
