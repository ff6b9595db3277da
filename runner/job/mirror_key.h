#pragma once

#include <string>

#include "common/schema/type.h"

namespace gpurun {

/// The value of `checkpoint.mirror`. It is stored and shown, so one that may hold a secret is
/// refused.
[[nodiscard]] schema::Type<std::string> mirror_type();

}  // namespace gpurun
