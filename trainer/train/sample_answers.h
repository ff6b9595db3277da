#pragma once

#include <vector>
#include "common/protocol/events.h"
#include "trainer/backend/backend.h"
#include "trainer/graph/compiler.h"
#include "trainer/model/training_setup.h"

namespace gpurun {

/// A language model's likeliest continuations of a few rows, which it has not trained on if there
/// are such. They are made in the memory of the activations, and left out where that is too small.
[[nodiscard]] std::vector<SampleAnswer> sample_answers(const TrainingSetup& setup,
                                                       const Compiler& compiler, Backend& backend);

}  // namespace gpurun
