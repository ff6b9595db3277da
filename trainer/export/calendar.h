#pragma once

#include <span>
#include <string>

#include "trainer/data/preprocessing.h"
#include "trainer/onnx/writer.h"

namespace gpurun::onnx {

/// [N, 1] of seconds since 1970 -> the inputs that `put_cycles` gives, side by side.
[[nodiscard]] std::string add_cycles(Writer& graph, std::span<const Cycle> cycles,
                                     const std::string& seconds);

}  // namespace gpurun::onnx
