#pragma once

#include <optional>
#include <string>

#include "trainer/backend/backend.h"

namespace gpurun::probe {

/// Runs an elementwise kernel, a matmul and a convolution on a new back end. Returns the first
/// wrong number, as in "a matmul gave 13 where 12 is right".
[[nodiscard]] std::optional<std::string> exercise(Backend& backend);

}  // namespace gpurun::probe
