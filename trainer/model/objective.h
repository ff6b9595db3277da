#pragma once

#include "common/spec/experiment.h"
#include "trainer/data/dataset.h"
#include "trainer/program/objective_config.h"

namespace gpurun {

/// The loss and optimiser that the `train` section asks for, checked against the target.
[[nodiscard]] Objective make_objective(const Experiment& experiment, const Dataset& dataset);

/// Whether it has a key that a regression would refuse.
[[nodiscard]] bool is_only_for_classes(const TrainSpec& train);

}  // namespace gpurun
