#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/core/model_enums.h"
#include "common/spec/model_spec.h"
#include "trainer/data/dataset.h"
#include "trainer/state/safetensors.h"

namespace gpurun {

/// How the run scored its test rows, so that the same rows get the same scores later.
struct Scoring {
  LossKind loss = LossKind::cross_entropy;
  std::vector<float> class_weights;
  float label_smoothing = 0;
  std::int64_t rows_at_once = 128;  ///< Libraries choose their kernels, and so round, by this.
  bool tf32 = false;
  /// For each target column, the values that the job declared as missing; or empty.
  std::vector<std::vector<std::string>> missing;
  std::string delimiter;  ///< Of the tables, if it is one that detection does not try.
  bool renamed = false;   ///< `data.columns` replaced the names in the tables' header.
};

/// What a weights file says about its model: with the tensors, all that is needed to predict.
struct ModelMetadata {
  std::vector<LayerSpec> hidden;
  LayerSpec output;
  Shape input;
  std::string preprocessing;
  TargetInfo target;
  Scoring scoring;
  std::string pretrained;  ///< A `ModelDescription`, in place of `hidden`; or empty.
};

[[nodiscard]] Metadata write_model_metadata(const ModelMetadata& card);
/// Nothing for a file that gpurun did not write.
[[nodiscard]] std::optional<ModelMetadata> read_model_metadata(const SafetensorsFile& file);

}  // namespace gpurun
