#pragma once

#include <array>
#include <cstdint>

#include "tests/simulated_gpu/libraries/operand.h"

namespace gpurun::simulated {

enum class Pass { forward, backward_data, backward_filter };

/// One pass of a two-dimensional convolution: result = alpha * pass(the others) + beta * result.
struct Convolution {
  /// Positions in `tensors`. A gradient takes the place of the tensor that it belongs to.
  enum Role { x, w, y };

  Pass pass = Pass::forward;
  std::array<Operand, 3> tensors;  // [N, H, W, C], [K, R, S, C / groups], [N, P, Q, K]
  std::array<std::int64_t, 2> padding{}, stride{}, dilation{};  // Padding is that before the data.
  bool flipped = false;                                         // A true convolution.
  float alpha = 1;
  float beta = 0;
  bool tf32 = false;
  bool wrong = false;         // The card computes wrong numbers.
  bool deterministic = true;  // Otherwise each run adds its terms in another order.

  [[nodiscard]] Role result() const;
  void run(const std::array<void*, 3>& memory) const;
};

}  // namespace gpurun::simulated
