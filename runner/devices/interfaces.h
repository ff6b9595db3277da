#pragma once

#include <vector>

#include "runner/devices/host.h"

namespace gpurun {

/// For `Host::interfaces`.
[[nodiscard]] std::vector<Interface> probe_interfaces();

}  // namespace gpurun
