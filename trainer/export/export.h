#pragma once

#include <optional>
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

/// The model with its preprocessing. `array_axes` are as for `export_array`.
[[nodiscard]] Export export_model(const StoredModel& model, const std::optional<Ints>& array_axes);

}  // namespace gpurun::onnx
