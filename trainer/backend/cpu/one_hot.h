#pragma once

#include "trainer/backend/cpu/scratch.h"
#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {

/// A dense layer, or its weight gradient, on inputs that are mostly the zeros of one-hot
/// categories.
Task one_hot_task(const op::Matmul& o, const Binding& binding, const Scratch& scratch);

}  // namespace gpurun::cpu
