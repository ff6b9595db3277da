#pragma once

#include "common/schema/type.h"
#include "common/spec/experiment.h"

// The declarations of the keys of an experiment. Those of `model` are in trainer/layers.
namespace gpurun {

[[nodiscard]] schema::Type<DataSpec> data_section();
[[nodiscard]] schema::Type<TrainSpec> train_section();

/// Sets `TrainSpec::open_keys` of an experiment that may fine-tune. `reader` is at its top level.
void leave_defaults_open(Experiment& experiment, schema::Reader& reader);

}  // namespace gpurun
