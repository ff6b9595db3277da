#pragma once

#include <bit>
#include <cstdint>

#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {

[[nodiscard]] inline float widened(float weight) { return weight; }
[[nodiscard]] inline float widened(std::uint16_t bfloat16) {
  return std::bit_cast<float>(std::uint32_t{bfloat16} << 16U);
}

/// Returns make(weights), for a pointer to the type that they have.
template <typename Make>
Task by_type_of(TensorId weights, const Binding& binding, const Make& make) {
  if (binding.program[weights].dtype == DType::bf16)
    return make(binding.at<const std::uint16_t>(weights));
  return make(binding.at<const float>(weights));
}

}  // namespace gpurun::cpu
