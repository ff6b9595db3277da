#pragma once

#include "trainer/backend/cpu/kernels/product.h"
#include "trainer/backend/cpu/kernels/sparse_product.h"
#include "trainer/backend/cpu/kernels/weighted_sum.h"
#include "trainer/backend/cpu/kernels/winograd.h"

namespace gpurun::cpu {

template <typename Set>
constexpr Kernels kKernelsOf = {
    .lanes = Set::kLanes,
    .transpose = transpose<Set>,
    .dense = {kPanel<Set>, pack<Set>, pack_transposed<Set>, multiply<Set>},
    .sparse = {kPanel<WideSet<Set>>, pack<WideSet<Set>>, pack_transposed<WideSet<Set>>,
               multiply_sparse<WideSet<Set>>},
    .list_terms = list_terms<Set>,
    .add_weighted = add_weighted<Set>,
    .spread_input = Winograd<Set>::template spread<6>,
    .spread_gradient = Winograd<Set>::template spread<4>,
    .spread_weights = Winograd<Set>::template spread<3>,
    .gather_output = Winograd<Set>::template gather<4>,
    .gather_weights = Winograd<Set>::gather_weights};

}  // namespace gpurun::cpu
