#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/model/safetensors.h"
#include "trainer/spec/model_spec.h"

namespace gpurun {

/// What a weights file says about its model: with the tensors, all that is needed to predict.
struct ModelCard {
  std::vector<LayerSpec> hidden;
  LayerSpec output;
  InputShape input;
  std::string preprocessing;
  TargetInfo target;
};

[[nodiscard]] Metadata write_model_card(const ModelCard& card);
/// Nothing for a file that gpurun did not write.
[[nodiscard]] std::optional<ModelCard> read_model_card(const SafetensorsFile& file);

}  // namespace gpurun
