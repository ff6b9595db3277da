#pragma once

#include <vector>

#include "trainer/program/cpu_method.h"

namespace gpurun::cpu {

/// Where a convolution's windows lie in a slice of rows that have their zeros around them. In
/// floats, a weight's input is at cells[output cell] + taps[weight's place in its filter].
struct Patches {
  Patches(const Window& of, Index slice);

  /// The rows at `x` with their zeros: `x` itself if they have none, or else a copy in `room`.
  [[nodiscard]] const float* pad(const float* x, Index rows, float* room) const;
  /// Copies padded rows to `x`, without their zeros.
  void crop(const float* from, Index rows, float* x) const;

  Window window;
  Index run;        ///< The floats in a line of the window, which lie side by side.
  Index line;       ///< The floats in a padded line.
  Index image;      ///< The floats in a padded row.
  Index row_input;  ///< The floats in a row of `x`.
  std::vector<Index> cells;
  std::vector<Index> taps;
};

/// 0, step, 2 step, and so on.
[[nodiscard]] std::vector<Index> multiples(Index count, Index step);

}  // namespace gpurun::cpu
