#pragma once

#include <string>
#include <vector>

#include "runner/report/console.h"

namespace gpurun {

/// Parses the words after the program's name and runs the command that they name. Returns the
/// exit code; bad usage throws an Error, as any other failure does.
[[nodiscard]] int run_command_line(std::vector<std::string> words, Console& console);

}  // namespace gpurun
