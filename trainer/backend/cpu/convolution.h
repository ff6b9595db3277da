#pragma once

#include <optional>

#include "trainer/backend/cpu/reduction.h"

namespace gpurun::cpu {

// `then` is a reduction of the result, which is done as an `Epilogue`. The layout must allow one.
Task make_task(const op::Convolve& o, const Binding& binding,
               const std::optional<Reduction>& then = {});
Task make_task(const op::ConvolveBackward& o, const Binding& binding,
               const std::optional<Reduction>& then = {});
Task make_task(const op::ConvolveWeightGradient& o, const Binding& binding);

}  // namespace gpurun::cpu
