#pragma once

#include <string>
#include <vector>

#include "common/schema/type.h"
#include "trainer/layers/layer.h"

namespace gpurun {

/// A kind of layer: all that the job file, the reference and the graph know of it.
struct LayerType {
  /// Which rows the layer takes. The first that cares says how an array's axes are read.
  enum class Takes { some_shapes, any_shape };

  std::string name;
  std::string help;
  schema::Type<LayerSpec> options;
  /// Adds its operations to the graph; all but its `activation`, which follows them.
  graph::Value (*add)(const Layer& layer, graph::Value x);
  Takes takes = Takes::some_shapes;
  LayerSpec initial;  ///< The defaults of its options.
};

[[nodiscard]] const std::vector<LayerType>& layer_table();
[[nodiscard]] const LayerType& type_of(const LayerSpec& layer);

}  // namespace gpurun
