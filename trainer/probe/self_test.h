#pragma once

#include <optional>
#include <string>

#include "trainer/backend/backend.h"

namespace gpurun::probe {

/// Runs two kernels, and all passes of a matmul and a convolution, on a new back end. Returns the
/// first wrong number, as in "a matmul gave 13 where 12 is right".
[[nodiscard]] std::optional<std::string> exercise(Backend& backend, DType activations);

}  // namespace gpurun::probe
