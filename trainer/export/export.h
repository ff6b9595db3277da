#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "trainer/onnx/writer.h"
#include "trainer/predict/stored_model.h"

namespace gpurun::onnx {

/// An ONNX file, and what its model takes and gives.
struct Export {
  std::string bytes;
  std::vector<Port> inputs;
  Port output;
};

/// A model with its preprocessing, or the average of several. `array_axes` are as for
/// `export_array`.
[[nodiscard]] Export export_model(std::span<const StoredModel> models,
                                  const std::optional<Ints>& array_axes);

}  // namespace gpurun::onnx
