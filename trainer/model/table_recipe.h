#pragma once

#include <cstdint>

#include "trainer/model/training_setup.h"

// The default model for a table, and how an `ensemble` trains unless the job says otherwise.
namespace gpurun {

/// Texts in bags count as one, wherever they come from.
[[nodiscard]] bool is_plain_table(const Dataset& dataset);
[[nodiscard]] LayerSpec default_ensemble(const Experiment& experiment, const Dataset& dataset);

/// Fills in the open keys of `train`. The network must be an ensemble.
void choose_ensemble_defaults(TrainingSetup& setup);
/// The most that `epochs: auto` allows it. It stops earlier once validation stops improving.
[[nodiscard]] std::int64_t ensemble_epochs(const TrainingSetup& setup,
                                           std::int64_t steps_per_epoch);

}  // namespace gpurun
