#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// [tokens, channels] -> [channels]: a row's first token, which stands for its class; or, where
/// rows are not packed, the mean of its other tokens.
struct TokenPool {
  static constexpr std::string_view kName = "token_pool";
  enum class Kind { first, mean_of_rest };
  Value x;
  Kind kind = Kind::first;

  [[nodiscard]] Uses uses() const { return {{x}}; }
  [[nodiscard]] Shape shape() const {
    ensure(x.shape.kind == ShapeKind::states && (kind == Kind::first || !x.shape.packed),
           "the tokens that are pooled lie at known places");
    return {.channels = x.shape.channels};
  }

  /// The tokens of a row that count.
  [[nodiscard]] std::int64_t tokens() const { return kind == Kind::first ? 1 : x.shape.width - 1; }
  [[nodiscard]] std::int64_t width() const { return tokens() * x.shape.channels; }
  op::Rows among_all(Lowering& to, TensorId all) const {
    if (x.shape.packed) return {all, 0, x.shape.channels, to.offsets(x.shape)};
    return {all, kind == Kind::first ? 0 : x.shape.channels, x.shape.count()};
  }
  [[nodiscard]] Window window(std::int64_t rows) const {
    return {
        .rows = rows, .channels = x.shape.channels, .width = {.input = tokens(), .size = tokens()}};
  }

  TensorId forward(Lowering& to) const {
    const std::int64_t rows = to.options().rows;
    const op::Rows from = among_all(to, to[x]);
    const TensorId taken = to.tensor(Shape{.channels = width()});
    to.emit(op::CopyRows{rows, width(), from, {taken, 0, width()}});
    if (tokens() == 1) return taken;
    const TensorId y = to.tensor(shape());
    to.emit(op::Pool{op::PoolKind::average, window(rows), taken, y});
    return y;
  }

  void backward(Lowering& to, TensorId dy) const {
    const std::int64_t rows = to.options().rows;
    const TensorId dtaken = tokens() == 1 ? dy : to.tensor(Shape{.channels = width()});
    if (tokens() > 1)
      to.emit(op::PoolBackward{op::PoolKind::average, window(rows), dy, {}, dtaken});
    const TensorId dx = to.tensor(x.shape);
    to.emit(op::Zero{dx});
    to.emit(op::CopyRows{rows, width(), {dtaken, 0, width()}, among_all(to, dx)});
    to.add_gradient(x, dx);
  }

  std::string to_onnx(OnnxLowering& to) const {
    const std::int64_t first = kind == Kind::first ? 0 : 1;
    const std::string taken = to->node(
        "Slice",
        {to[x], to->integers({first}), to->integers({first + tokens()}), to->integers({1})});
    return to->node("ReduceMean", {taken},
                    {{"axes", onnx::Ints{1}}, {"keepdims", std::int64_t{0}}});
  }
};

}  // namespace gpurun::graph
