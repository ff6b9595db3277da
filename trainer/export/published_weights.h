#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "trainer/predict/stored_model.h"

namespace gpurun {

struct PublishedTensor {
  std::string name;  ///< In the file.
  const Parameter* parameter = nullptr;
};

/// Writes a safetensors file for PyTorch. A regression's head then gives the targets in their own
/// units, and a weight that has adapters has them merged in.
void write_published_weights(const StoredModel& model, const std::vector<PublishedTensor>& tensors,
                             const std::filesystem::path& path);

}  // namespace gpurun
