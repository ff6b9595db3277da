#pragma once

#include <cstdint>
#include <vector>

#include "common/core/error.h"
#include "common/core/shape.h"
#include "trainer/onnx/writer.h"
#include "trainer/program/window.h"

namespace gpurun::graph {

/// How a convolution or a pool moves over an image, or along a sequence, whose `height` is the
/// default.
struct SlidingWindow {
  WindowAxis height, width;

  [[nodiscard]] std::int64_t taps() const { return height.size * width.size; }
  [[nodiscard]] bool is_padded() const {
    return height.pad + height.pad_after() + width.pad + width.pad_after() > 0;
  }
  [[nodiscard]] Window over(std::int64_t rows, const Shape& x) const {
    return {.rows = rows, .channels = x.channels, .height = height, .width = width};
  }
  [[nodiscard]] Shape output(const Shape& x, std::int64_t channels) const {
    ensure(height.input == x.height && width.input == x.width, "a window is made for its input");
    return {.kind = x.kind, .height = height.output, .width = width.output, .channels = channels};
  }
  [[nodiscard]] std::vector<onnx::Attribute> attributes(const Shape& x) const {
    using onnx::Ints;
    if (x.kind != ShapeKind::image) {
      return {{"kernel_shape", Ints{width.size}},
              {"strides", Ints{width.stride}},
              {"pads", Ints{width.pad, width.pad_after()}}};
    }
    return {{"kernel_shape", Ints{height.size, width.size}},
            {"strides", Ints{height.stride, width.stride}},
            {"pads", Ints{height.pad, width.pad, height.pad_after(), width.pad_after()}}};
  }
};

}  // namespace gpurun::graph
