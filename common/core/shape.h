#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gpurun {

/// `states` are a transformer's: a sequence that has its channels last in ONNX too.
enum class ShapeKind { vector, tokens, sequence, image, states };

/// One row of a batch, channels last. A vector is 1 x 1 x features, tokens are 1 x length x 1, and
/// a sequence is 1 x length x channels.
struct Shape {
  ShapeKind kind = ShapeKind::vector;
  std::int64_t height = 1;
  std::int64_t width = 1;
  std::int64_t channels = 1;
  std::int64_t vocabulary = 0;  ///< For tokens.
  /// For tokens and states: each row has a length of its own, of at most `width`.
  bool packed = false;

  /// The positions in the row: pixels, steps of a sequence, or 1 for a vector.
  [[nodiscard]] std::int64_t cells() const { return height * width; }
  [[nodiscard]] std::int64_t count() const { return cells() * channels; }
  bool operator==(const Shape&) const = default;
};

/// {features}, {length}, {length, channels} or {height, width, channels}
[[nodiscard]] std::vector<std::int64_t> axes_of(const Shape& shape);
/// "an image of 28 x 28 with 1 channel"
[[nodiscard]] std::string describe(const Shape& shape);

}  // namespace gpurun
