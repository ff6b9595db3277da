#pragma once

#include "trainer/backend/cpu/kernels/product.h"
#include "trainer/backend/cpu/kernels/weighted_sum.h"
#include "trainer/backend/cpu/kernels/winograd.h"

namespace gpurun::cpu {

template <typename Set>
constexpr Kernels kKernelsOf = {.lanes = Set::kLanes,
                                .panel = kPanel<Set>,
                                .pack = pack<Set>,
                                .pack_transposed = pack_transposed<Set>,
                                .transpose = transpose<Set>,
                                .multiply = multiply<Set>,
                                .add_weighted = add_weighted<Set>,
                                .spread_input = Winograd<Set>::template spread<6>,
                                .spread_gradient = Winograd<Set>::template spread<4>,
                                .spread_weights = Winograd<Set>::template spread<3>,
                                .gather_output = Winograd<Set>::template gather<4>,
                                .gather_weights = Winograd<Set>::gather_weights};

}  // namespace gpurun::cpu
