#pragma once

#include "trainer/model/training_setup.h"

namespace gpurun {

/// Gives the keys that the job has left open the values that suit a pretrained model. The first
/// comes before the run's length is settled, and the second after.
void choose_fine_tuning_defaults(TrainingSetup& setup);
void choose_warm_up(TrainingSetup& setup);

/// The layers for a table's other columns start from nothing, and need a higher rate than the rest.
[[nodiscard]] float columns_rate_scale(const TrainSpec& train);

/// What `epochs: auto` is for such a model.
[[nodiscard]] std::int64_t fine_tuning_epochs(const TrainingSetup& setup,
                                              std::int64_t steps_per_epoch);

}  // namespace gpurun
