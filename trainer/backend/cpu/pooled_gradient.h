#pragma once

#include <cstdint>

#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {

/// A max pool's gradient as the pool has it: for each of its cells and filters, a value and the tap
/// that it belongs to. Each row has the values and then the taps, in the memory of its `dx`.
struct PooledGradient {
  PooledGradient(const op::PoolBackward& unpool, const Binding& binding)
      : pool(unpool.window),
        memory(binding.at(unpool.dx)),
        stride(pool.input_cells() * pool.channels),
        count(pool.output_cells() * pool.channels) {}

  [[nodiscard]] float* values(Index row) const { return memory + row * stride; }
  [[nodiscard]] std::int32_t* taps(Index row) const {
    return reinterpret_cast<std::int32_t*>(values(row) + count);
  }

  Window pool;
  float* memory;
  Index stride, count;
};

[[nodiscard]] inline bool all_zero(const float* values, Index count) {
  int any = 0;
#pragma omp simd reduction(| : any)
  for (Index i = 0; i < count; ++i) any |= static_cast<int>(values[i] != 0);
  return any == 0;
}

/// Of a pool's cell, the values that belong to one tap, with zeros for the others.
inline void select_tap(const float* values, const std::int32_t* taps, Index count, std::int32_t tap,
                       float* selected) {
  for_each_block(count, [=](auto lanes, Index first, Index /*fresh*/) {
#pragma omp simd
    for (Index c = first; c < first + lanes; ++c) {
      const float value = values[c];
      selected[c] = taps[c] == tap ? value : 0.0F;
    }
  });
}

}  // namespace gpurun::cpu
