#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/schema/type.h"

namespace gpurun {

/// `resources.hosts`. A hostfile is read at once, so a resolved job has the list.
[[nodiscard]] schema::Type<std::vector<std::string>> hosts_type();
/// `resources.network`
[[nodiscard]] schema::Type<std::optional<std::string>> network_type();

}  // namespace gpurun
