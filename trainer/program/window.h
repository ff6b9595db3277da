#pragma once

#include <cstdint>

namespace gpurun {

/// A window sliding along one axis. Output cell `o` covers the input cells from
/// `o * stride - pad` on; cells outside the input are padding.
struct WindowAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t pad = 0;

  /// The zeros that the last window needs after the input.
  [[nodiscard]] constexpr std::int64_t pad_after() const {
    const std::int64_t beyond = (output - 1) * stride + size - pad - input;
    return beyond > 0 ? beyond : 0;
  }
  bool operator==(const WindowAxis&) const = default;
};

/// A window over [rows, height, width, channels]. A sequence has a height of 1.
struct Window {
  std::int64_t rows = 0;
  std::int64_t channels = 1;
  WindowAxis height;
  WindowAxis width;

  [[nodiscard]] constexpr std::int64_t input_cells() const { return height.input * width.input; }
  [[nodiscard]] constexpr std::int64_t output_cells() const { return height.output * width.output; }
  [[nodiscard]] constexpr std::int64_t taps() const { return height.size * width.size; }
  bool operator==(const Window&) const = default;
};

}  // namespace gpurun
