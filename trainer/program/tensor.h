#pragma once

#include <cstdint>

namespace gpurun {

enum class DType { f32, i32, f64, bf16 };

[[nodiscard]] constexpr std::int64_t bytes_of(DType dtype) {
  if (dtype == DType::bf16) return 2;
  return dtype == DType::f64 ? 8 : 4;
}

/// The most values in one parameter, or in one row of a layer's output. GPU libraries index with
/// 32 bits, and it keeps all sums of sizes far from overflow.
inline constexpr std::int64_t kMostTensorValues = (std::int64_t{1} << 31) - 1;

/// Every tensor starts on this boundary, except that bfloat16 weights start on half of it.
inline constexpr std::int64_t kAlignment = 256;

[[nodiscard]] constexpr std::int64_t divide_up(std::int64_t count, std::int64_t by) {
  return (count + by - 1) / by;
}

[[nodiscard]] constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return divide_up(value, multiple) * multiple;
}

/// A dense array in the arena. The operations that use it give it a shape.
struct Tensor {
  static constexpr std::int64_t kUnplaced = -1;

  DType dtype = DType::f32;
  std::int64_t count = 0;
  std::int64_t offset = kUnplaced;  ///< In bytes.
  bool stays_float32 = false;       ///< Where the activations become bfloat16.
  /// The index of an unplaced tensor that it is a part of. Until that is placed, `offset` counts
  /// from its start.
  int within = -1;

  [[nodiscard]] constexpr std::int64_t bytes() const { return count * bytes_of(dtype); }
};

/// A tensor's position in its program's list. The default is "none", for an optional operand.
struct TensorId {
  int index = -1;

  explicit constexpr operator bool() const { return index >= 0; }
  bool operator==(const TensorId&) const = default;
};

}  // namespace gpurun
