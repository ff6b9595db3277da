#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// One field of the batch's records; see `Graph::input`.
struct Input {
  static constexpr std::string_view kName = "input";
  Shape row;
  RecordFormat format;
  std::int64_t offset = 0;  ///< In bytes, within a record.

  [[nodiscard]] static Uses uses() { return {}; }
  [[nodiscard]] Shape shape() const { return row; }

  /// The first field brings the targets along.
  TensorId forward(Lowering& to) const {
    const TensorId y = to.tensor(row);
    const bool image = row.kind == ShapeKind::image;
    to.emit(op::LoadBatch{.format = format,
                          .rows = to.options().rows,
                          .x = y,
                          .targets = offset == 0 ? to.targets() : TensorId{},
                          .augmentation = image ? to.options().augmentation : Augmentation{},
                          .offset = offset,
                          .record_bytes = to.graph().record_bytes()});
    return y;
  }

  static void backward(Lowering& /*to*/, TensorId /*dy*/) {}

  static std::string to_onnx(OnnxLowering& to) { return to.next_input(); }
};

}  // namespace gpurun::graph
