#pragma once

#include "runner/launch/command_launch.h"

namespace gpurun {

/// One of the launch's workers as this host starts it: its words expanded, and the first of them
/// the program's path. Throws an Error of `Fault::invalid_job` if the folder, a variable or the
/// program is not there.
[[nodiscard]] ProcessSpec resolve_worker(const CommandLaunch& launch, ProcessSpec worker);

}  // namespace gpurun
