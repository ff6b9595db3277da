#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "tests/conformance/values.h"
#include "trainer/program/window.h"

// The windows that convolutions and pools are tried on.
namespace gpurun::conformance {

inline WindowAxis slide(Count input, Count size, Count stride = 1, Count before = 0,
                        Count after = 0) {
  return {input, (input + before + after - size) / stride + 1, size, stride, before};
}

/// Strides go past the window's size, and padding may be unequal or wider than the window.
inline WindowAxis random_slide(Draw& draw, bool padded) {
  const Count size = draw.one_of({1, 2, 3, 3, 4, 5, 7});
  const Count before = padded ? draw.one_of({0, (size - 1) / 2, size - 1, size}) : 0;
  const Count after = padded ? before + draw.between(0, 1) : 0;
  const Count input = std::max<Count>(size - before - after, 1) + draw.one_of({0, 1, 2, 4, 7, 10});
  return slide(input, size, draw.one_of({1, 1, 1, 2, 2, 3, size, size + 1}), before, after);
}

/// A third are sequences.
inline Window random_window(Draw& draw, Count channels, bool padded) {
  const Count rows = draw.one_of({1, 2, 3, 5});
  const WindowAxis height = draw.between(0, 2) == 0 ? WindowAxis{} : random_slide(draw, padded);
  return {rows, channels, height, random_slide(draw, padded)};
}

inline std::string describe_window(const Window& window) {
  const auto axis = [](const WindowAxis& s) {
    return fmt::format("{} -> {} (size {} stride {} pad {})", s.input, s.output, s.size, s.stride,
                       s.pad);
  };
  return fmt::format("{} rows, {} channels, height {}, width {}", window.rows, window.channels,
                     axis(window.height), axis(window.width));
}

inline Count input_count(const Window& window) {
  return window.rows * window.input_cells() * window.channels;
}

inline Values pool_gradient(Draw& draw, const Window& window) {
  return draw.values(window.rows * window.output_cells() * window.channels);
}

}  // namespace gpurun::conformance
