#pragma once

#include <vector>

#include "common/schema/type.h"
#include "common/spec/experiment.h"

// The declarations of the keys of an experiment, for the schema of a whole job.
namespace gpurun {

[[nodiscard]] schema::Type<DataSpec> data_section();
[[nodiscard]] schema::Type<ModelSpec> model_section();
[[nodiscard]] schema::Type<TrainSpec> train_section();

/// A list of layers. A JSON Schema that holds `model_section` must define it as "layers".
[[nodiscard]] const schema::Type<std::vector<LayerSpec>>& layer_list();

}  // namespace gpurun
