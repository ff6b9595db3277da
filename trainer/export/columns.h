#pragma once

#include <string>

#include "trainer/data/preprocessing.h"
#include "trainer/onnx/writer.h"

namespace gpurun::onnx {

/// Adds an input for each column of a table, and all that `RowEncoder` does to a cell once it is
/// parsed. Returns the vector that the first layer takes. No input is named `taken`.
[[nodiscard]] std::string add_columns(Writer& graph, const Preprocessing& preprocessing,
                                      const std::string& taken);

}  // namespace gpurun::onnx
