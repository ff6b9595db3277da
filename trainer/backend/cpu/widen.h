#pragma once

#include <cstdint>

#include "trainer/backend/arithmetic/bfloat16.h"
#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {

[[nodiscard]] inline float widened(float weight) { return weight; }
[[nodiscard]] inline float widened(std::uint16_t weight) { return math::from_bfloat16(weight); }

/// Returns make(weights), for a pointer to the type that they have.
template <typename Make>
Task by_type_of(TensorId weights, const Binding& binding, const Make& make) {
  if (binding.program[weights].dtype == DType::bf16)
    return make(binding.at<const std::uint16_t>(weights));
  return make(binding.at<const float>(weights));
}

}  // namespace gpurun::cpu
