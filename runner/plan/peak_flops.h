#pragma once

#include "runner/plan/plan.h"

namespace gpurun {

/// The most operations a second that the card's products can do in this precision, with sums in
/// float32 and at its highest clock. 0 for a kind of card that is not known.
[[nodiscard]] double peak_flops(const Gpu& gpu, Precision precision);
/// Of all its GPUs together. 0 without any, or unless all are known.
[[nodiscard]] double peak_flops(const Plan& plan);

}  // namespace gpurun
