#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// [height, width, channels] -> [1 + height x width, channels]: a class token and then an image's
/// patches, each with the embedding of its position added.
struct PatchTokens {
  static constexpr std::string_view kName = "patch_tokens";
  Value patches;
  ParameterRef class_token;  ///< [1, 1, channels]
  ParameterRef positions;    ///< [1, stored, channels]
  /// [tokens, stored], where the positions were learned for another grid; optional.
  ParameterRef interpolation;

  [[nodiscard]] Uses uses() const { return {{patches}, {class_token, positions, interpolation}}; }
  [[nodiscard]] Shape shape() const {
    const Shape y{.kind = ShapeKind::states,
                  .width = 1 + patches.shape.cells(),
                  .channels = patches.shape.channels};
    class_token.expect({1, 1, y.channels});
    positions.expect({1, interpolation ? stored() : y.width, y.channels});
    interpolation.expect({y.width, stored()});
    return y;
  }
  [[nodiscard]] std::int64_t stored() const { return positions.shape[1]; }
  /// For the embeddings of one row's positions.
  TensorId new_row(Lowering& to) const {
    return to.tensor(Tensor{.count = shape().count(), .stays_float32 = true});
  }

  TensorId forward(Lowering& to) const {
    const Shape y = shape();
    const std::int64_t rows = to.options().rows;
    const TensorId embeddings = interpolation ? new_row(to) : to[positions];
    if (interpolation) {
      to.emit(op::Matmul{.m = y.width,
                         .n = y.channels,
                         .k = stored(),
                         .a = to[interpolation],
                         .b = to[positions],
                         .c = embeddings});
    }
    const TensorId repeated = to.tensor(y);
    const TensorId tokens = to.tensor(y);
    const TensorId sum = to.tensor(y);
    const std::int64_t width = patches.shape.count();
    to.emit(op::CopyRows{rows, y.count(), {embeddings}, {repeated, 0, y.count()}});
    to.emit(op::CopyRows{rows, y.channels, {to[class_token]}, {tokens, 0, y.count()}});
    to.emit(op::CopyRows{rows, width, {to[patches], 0, width}, {tokens, y.channels, y.count()}});
    to.emit(op::Activate{.x = tokens, .addend = repeated, .y = sum});
    return sum;
  }

  void backward(Lowering& to, TensorId dy) const {
    const Shape y = shape();
    const std::int64_t rows = to.options().rows;
    const auto part = [&](std::int64_t first, std::int64_t width) {
      const TensorId taken = to.tensor(Shape{.channels = width});
      to.emit(op::CopyRows{rows, width, {dy, first, y.count()}, {taken, 0, width}});
      return taken;
    };
    if (const auto dpositions = to.gradient_of(positions); dpositions && interpolation) {
      const TensorId sum = new_row(to);
      to.emit(op::ColumnSum{rows, y.count(), false, dy, sum});
      to.emit(op::Matmul{.m = stored(),
                         .n = y.channels,
                         .k = y.width,
                         .transpose_a = true,
                         .accumulate = dpositions.accumulate,
                         .a = to[interpolation],
                         .b = sum,
                         .c = dpositions.tensor});
    } else if (dpositions) {
      to.emit(op::ColumnSum{rows, y.count(), dpositions.accumulate, dy, dpositions.tensor});
    }
    if (const auto dclass = to.gradient_of(class_token)) {
      to.emit(
          op::ColumnSum{rows, y.channels, dclass.accumulate, part(0, y.channels), dclass.tensor});
    }
    if (to.needs_gradient(patches))
      to.add_gradient(patches, part(y.channels, patches.shape.count()));
  }

  std::string to_onnx(OnnxLowering& to) const {
    const Shape y = shape();
    std::string x = to->node("Reshape", {to[patches], to->integers({0, y.channels, y.width - 1})});
    x = to->node("Transpose", {x}, {{"perm", onnx::Ints{0, 2, 1}}});
    // Each is padded with zeros where the other goes, so the sum needs no count of the rows.
    x = to->node("Pad", {x, to->integers({0, 1, 0, 0, 0, 0})});
    const std::string first =
        to->node("Pad", {to[class_token], to->integers({0, 0, 0, 0, y.width - 1, 0})});
    const std::string embeddings =
        interpolation ? to->node("MatMul", {to[interpolation], to[positions]}) : to[positions];
    return to->node("Add", {x, to->node("Add", {first, embeddings})});
  }
};

}  // namespace gpurun::graph
