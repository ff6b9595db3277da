#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/core/records.h"
#include "common/core/shape.h"
#include "common/spec/data_spec.h"
#include "common/spec/model_spec.h"
#include "trainer/graph/parameter.h"

namespace gpurun {
namespace graph {
class Graph;
}

/// One line of the table of layers in the plan.
struct LayerRow {
  std::string name;                 ///< "layers.2.layers.0", "output"
  int depth = 0;                    ///< 1 inside a residual block.
  std::string description;          ///< "conv2d 32, kernel 3, relu"
  std::vector<std::int64_t> shape;  ///< Of one row's output, channels last.
  std::int64_t parameters = 0;
};

/// A model's graph, with the description of it that is all the runner sees.
struct Network {
  std::shared_ptr<const graph::Graph> graph;
  Shape input;
  std::string
      pretrained;  ///< The pinned source of a published model, which has no `hidden` layers.
  std::vector<LayerSpec> hidden;  ///< All but the output layer.
  LayerSpec output;
  std::vector<LayerRow> rows;
  std::vector<Parameter> parameters;
  FlatLayout layout;
  bool has_batch_norm = false;
  bool has_synced_batch_norm = false;
  bool has_unsynced_batch_norm = false;
  /// Whether a batch norm gets one value per row and channel, and so needs two rows at a time.
  bool needs_two_rows = false;
  /// Whether it has convolutions, or attention without dropout.
  bool uses_cudnn = false;
  bool reads_token_types = false;  ///< Whether it tells the texts of a pair apart by those.

  /// Finishes the graph, and fills in all that follows from it.
  void adopt(graph::Graph&& model);

  [[nodiscard]] bool is_ensemble() const { return gpurun::is_ensemble(hidden); }
  /// The number of trained values.
  [[nodiscard]] std::int64_t parameter_count() const { return count_trained(parameters); }
};

inline const LayerSpec kUsualEnsemble{
    .kind = "ensemble", .width = 96, .rate = 0.1, .blocks = 3, .members = 4};

/// What the output layer gives.
struct OutputSpec {
  Task task = Task::classification;
  std::int64_t count = 0;
  double mean = 0;                 ///< Of a regression's first target, in its deviations.
  std::int64_t training_rows = 1;  ///< With more, an ensemble needs less of a penalty.
};

/// Adds the output layer to `layers` and checks every shape. `where` is the place of the list.
[[nodiscard]] Network make_network(std::vector<LayerSpec> layers, const Shape& input,
                                   const RecordFormat& format, const OutputSpec& outputs,
                                   const std::string& where);

/// The first layer that cares about its input's axes; null if none does.
[[nodiscard]] const LayerSpec* first_shaping_layer(const std::vector<LayerSpec>& layers);

}  // namespace gpurun
