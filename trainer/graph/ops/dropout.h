#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// In training, makes a share of the values zero and scales the others up.
struct Dropout {
  static constexpr std::string_view kName = "dropout";
  Value x;
  float rate = 0;
  unsigned stream = 0;  ///< `Graph::next_random_stream`

  [[nodiscard]] Uses uses() const { return {{x}}; }
  [[nodiscard]] Shape shape() const { return x.shape; }

  TensorId forward(Lowering& to) const { return to.options().training ? masked(to, to[x]) : to[x]; }
  /// The mask is drawn again, which is cheaper than keeping it.
  void backward(Lowering& to, TensorId dy) const { to.add_gradient(x, masked(to, dy)); }

  TensorId masked(Lowering& to, TensorId input) const {
    const TensorId output = to.tensor(x.shape);
    const std::int64_t rows = to.options().rows;
    if (x.shape.packed) {
      to.emit(op::Dropout{to.cells(x.shape), x.shape.channels, rate, stream, input, output, rows,
                          to.offsets(x.shape)});
    } else {
      to.emit(op::Dropout{rows, x.shape.count(), rate, stream, input, output});
    }
    return output;
  }

  std::string to_onnx(OnnxLowering& to) const { return to[x]; }
};

}  // namespace gpurun::graph
