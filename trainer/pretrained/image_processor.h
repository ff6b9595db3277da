#pragma once

#include <string>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/pretrained/model_description.h"
#include "trainer/program/augmentation.h"

namespace gpurun {

/// What a published model does to an image before its first layer.
struct ImageProcessor {
  Shape shape;
  ImageFraming framing;
  double rescale = 1.0 / 255;           ///< Of a byte. The mean and the deviation come after that.
  std::vector<double> mean, deviation;  ///< By channel.

  /// For values from 0 to 1.
  [[nodiscard]] ChannelScaling scaling() const;
};

/// From preprocessor_config.json, or timm's config.json. A model that has neither gets what is
/// usual for its family.
[[nodiscard]] ImageProcessor read_image_processor(const ModelDescription& description);
/// As a preprocessor_config.json.
[[nodiscard]] std::string write_image_processor(const ImageProcessor& processor);

}  // namespace gpurun
