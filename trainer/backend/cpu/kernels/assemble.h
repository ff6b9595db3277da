#pragma once

#include "trainer/backend/cpu/kernels/line_sum.h"
#include "trainer/backend/cpu/kernels/max_pool.h"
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
    .add_lines = add_lines<WideSet<Set>>,
    .max_pool = max_pool<Set>,
    .winograd = {Winograd<Set>::template kKernels<3>, Winograd<Set>::template kKernels<5>}};

}  // namespace gpurun::cpu
