#pragma once

#include <string_view>

// A worker's log. It goes to standard error, which the supervisor keeps as logs/rank-N.log.
namespace gpurun {

void log_info(std::string_view line);
void log_error(std::string_view line);

}  // namespace gpurun
