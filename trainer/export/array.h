#pragma once

#include <optional>
#include <string>

#include "trainer/data/preprocessing.h"
#include "trainer/onnx/writer.h"

namespace gpurun::onnx {

/// Adds the input for arrays or images, and all that their readers do to a value. Returns what the
/// first layer takes, channels first. `array_axes` are as for `export_model`.
[[nodiscard]] std::string add_array(Writer& graph, const Preprocessing& preprocessing,
                                    const std::optional<Ints>& array_axes);

}  // namespace gpurun::onnx
