#pragma once

#include "runner/cli/init/data_guess.h"

namespace gpurun {

/// Looks at the first rows of the training table. It chooses the target if there is none, by its
/// name or else as the last column that could be one.
void guess_columns(DataGuess& guess);

}  // namespace gpurun
