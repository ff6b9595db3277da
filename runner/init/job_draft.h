#pragma once

#include <filesystem>
#include <string>

#include "runner/init/data_guess.h"
#include "trainer/model/blueprint.h"

namespace gpurun {

/// "predicts 'kind', one of 3 classes, from 600 rows"
[[nodiscard]] std::string describe_task(const Blueprint& blueprint);

/// The text of a job file in `folder` that has the guess as its data. Its comments show what
/// `blueprint` decided, and the keys that users most often change.
[[nodiscard]] std::string draft_job(const DataGuess& guess, const Blueprint& blueprint,
                                    const std::filesystem::path& folder);

}  // namespace gpurun
