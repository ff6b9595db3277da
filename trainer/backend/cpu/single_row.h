#pragma once

#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {

/// A matmul of one row with large weights, as in generating text. It reads each weight once, where
/// it lies, since to pack them would take longer than to multiply.
[[nodiscard]] bool is_single_row(const op::Matmul& o);
[[nodiscard]] Task single_row_task(const op::Matmul& o, const Binding& binding);

}  // namespace gpurun::cpu
