#pragma once

#include <cstdint>
#include <vector>

#include "trainer/pretrained/config.h"

namespace gpurun::families {

/// [positions, head_size], as `op::Rotate` takes it, with the config's base and scaling.
[[nodiscard]] std::vector<float> rotary_table(const Config& config, std::int64_t positions,
                                              std::int64_t head_size);

}  // namespace gpurun::families
