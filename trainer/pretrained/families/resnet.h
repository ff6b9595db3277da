#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "trainer/pretrained/families/builder.h"

namespace gpurun::families {

/// A ResNet, as transformers and timm both build it, though under other names.
struct ResNet {
  /// Of a convolution and the batch norm after it.
  struct Names {
    std::string convolution, norm;
  };
  static constexpr int kShortcut = -1;
  struct Stage {
    std::int64_t blocks, channels;
    std::int64_t narrow;  ///< The channels within a bottleneck; 0 for a basic block.
  };

  Names stem;
  std::function<std::string(std::size_t stage)> stage_name;
  /// For a block's convolutions, counted from 0, and for its `kShortcut`.
  std::function<Names(const std::string& stage, std::int64_t block, int layer)> names;
  std::string head;

  std::int64_t stem_channels = 64;
  std::vector<Stage> stages;
  Activation activation = Activation::relu;  ///< Of the stem, and after each block.
  bool first_stage_strides = false;
  bool strides_at_once = false;     ///< In a bottleneck's first convolution, and not its second.
  bool starts_as_identity = false;  ///< A block's last scale starts at zero.

  Value build(Builder& model, const Value& image) const;
};

}  // namespace gpurun::families
