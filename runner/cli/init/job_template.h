#pragma once

#include <filesystem>
#include <string>

#include "runner/cli/init/data_guess.h"
#include "trainer/model/training_setup.h"

namespace gpurun {

/// "predicts 'kind', one of 3 classes, from 600 rows"
[[nodiscard]] std::string describe_task(const TrainingSetup& setup);

/// The text of a job file in `folder` that has the guess as its data. Its comments show what
/// `setup` decided, and the keys that users most often change.
[[nodiscard]] std::string job_template(const DataGuess& guess, const ModelSpec& model,
                                       const TrainingSetup& setup,
                                       const std::filesystem::path& folder);

}  // namespace gpurun
