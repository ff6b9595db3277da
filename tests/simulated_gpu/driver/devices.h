#pragma once

#include "tests/simulated_gpu/driver/call.h"

namespace gpurun::simulated_driver {

/// The card behind one of the ordinals that CUDA_VISIBLE_DEVICES leaves.
[[nodiscard]] const Card& card_of(CUdevice device);

}  // namespace gpurun::simulated_driver
