#pragma once

#include <span>

#include "trainer/program/step_params.h"

namespace gpurun::cpu {

inline constexpr unsigned kDropoutBlock = 32;

/// The `dropout_bits` of one row, group after group from `first_group` on. The size of `bits` is a
/// multiple of `kDropoutBlock`.
void draw_dropout_bits(const StepParams& params, unsigned layer, unsigned row, unsigned first_group,
                       std::span<unsigned> bits);

}  // namespace gpurun::cpu
