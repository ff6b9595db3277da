#pragma once

#include <cstdint>

#include "common/spec/train_spec.h"

namespace gpurun {

/// The learning rate of `step`, counted from 0, in a run of `total_steps`. Warm-up rises in equal
/// steps to the full rate; a decay then reaches zero just after the last step.
[[nodiscard]] double learning_rate_at(const TrainSpec& train, std::int64_t step,
                                      std::int64_t total_steps);

}  // namespace gpurun
