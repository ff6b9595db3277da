#pragma once

#include <string>
#include <vector>

#include "common/core/shape.h"
#include "common/spec/model_spec.h"

namespace gpurun {

/// Layers that suit the input, for a job that names none. They have no batch norm, so their result
/// does not depend on micro-batching.
[[nodiscard]] std::vector<LayerSpec> default_layers(const Shape& input, const std::string& where);

}  // namespace gpurun
