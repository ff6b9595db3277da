#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/spec/model_spec.h"
#include "trainer/data/dataset.h"

namespace gpurun {

/// A learned tensor, or a running statistic.
struct Parameter {
  enum class Start { zeros, ones, uniform, normal };
  std::string name;                 ///< "layers.2.weight"
  std::vector<std::int64_t> shape;  ///< As in PyTorch and in the weights file.
  Start start = Start::zeros;
  float bound = 0;  ///< Of a uniform start.
  bool learned = true;
  /// A convolution's weights, which memory holds with axis 1, the input channels, last.
  bool channels_last = false;
  /// In floats, from the start of the flat buffer. Learned tensors come first.
  std::int64_t offset = 0;

  [[nodiscard]] std::int64_t count() const;
};

/// One line of the table of layers in the plan.
struct LayerRow {
  std::string name;                 ///< "layers.2.layers.0", "output"
  int depth = 0;                    ///< 1 inside a residual block.
  std::string description;          ///< "conv2d 32, 3x3, relu"
  std::vector<std::int64_t> shape;  ///< Of one row's output, channels last.
  std::int64_t parameters = 0;
};

/// Layers that are known to fit their input, and the parameters that they have.
struct Network {
  Shape input;
  RecordFormat format;
  Task task = Task::classification;
  std::vector<LayerSpec> hidden;  ///< All but the output layer.
  LayerSpec output;
  std::vector<Parameter> parameters;
  std::vector<LayerRow> rows;
  std::int64_t learned_floats = 0;  ///< The part of the flat buffer that is learned, with padding.
  std::int64_t total_floats = 0;
  bool has_batch_norm = false;
  bool has_unsynced_batch_norm = false;
  /// Whether a batch norm gets one value per row and channel, and so needs two rows at a time.
  bool needs_two_rows = false;

  /// The number of learned values.
  [[nodiscard]] std::int64_t parameter_count() const;
};

/// Adds the output layer to `layers` and checks every shape. `where` is the place of the list.
[[nodiscard]] Network make_network(std::vector<LayerSpec> layers, const Shape& input,
                                   const RecordFormat& format, const TargetInfo& target,
                                   const std::string& where);

}  // namespace gpurun
