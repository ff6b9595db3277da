#pragma once

#include "trainer/backend/arithmetic/bfloat16.h"

namespace gpurun::kernel {

/// A tensor of float32 or of bfloat16, which kernels read and write as floats. It starts on a word,
/// and its last word is whole.
struct Reals {
  void* data;
  unsigned bf16;  ///< 1 or 0.

  GPURUN_HOST_DEVICE explicit operator bool() const { return data != nullptr; }

  /// Either type takes the same load of a whole word, because a branch would hold back later loads.
  template <typename Index>
  GPURUN_HOST_DEVICE float operator[](Index i) const {
    const unsigned word = static_cast<const unsigned*>(data)[i >> bf16];
    const unsigned lift = (~static_cast<unsigned>(i) & bf16) * 16;
    return math::same_bits<float>(word << lift & ~0U << bf16 * 16);
  }

  template <typename Index>
  GPURUN_HOST_DEVICE void store(Index i, float value) const {
    if (bf16 != 0) {
      static_cast<unsigned short*>(data)[i] = math::to_bfloat16(value);
    } else {
      static_cast<unsigned*>(data)[i] = math::same_bits<unsigned>(value);
    }
  }
};

}  // namespace gpurun::kernel
