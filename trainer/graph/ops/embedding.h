#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// [length] of token ids -> [length, size]
struct Embedding {
  static constexpr std::string_view kName = "embedding";
  Value ids;
  ParameterRef table;  ///< [vocabulary, size]

  [[nodiscard]] Uses uses() const { return {{ids}, {table}}; }
  [[nodiscard]] Shape shape() const {
    table.expect({ids.shape.vocabulary, table.shape.back()});
    return {.kind = ids.shape.packed ? ShapeKind::states : ShapeKind::sequence,
            .width = ids.shape.cells(),
            .channels = table.shape[1],
            .packed = ids.shape.packed};
  }

  TensorId forward(Lowering& to) const {
    const TensorId y = to.tensor(shape());
    to.emit(op::Embed{to.cells(ids.shape), table.shape[0], table.shape[1], to[ids], to[table], y});
    return y;
  }

  void backward(Lowering& to, TensorId dy) const {
    const auto dtable = to.gradient_of(table);
    const std::int64_t size = table.shape[1];
    const op::EmbedBackward sum{
        to.cells(ids.shape), table.shape[0], size, dtable.accumulate, to[ids], dy, dtable.tensor};
    const std::int64_t padding = to.graph()[table].padding_row;
    if (padding < 0) {
      to.emit(sum);
      return;
    }
    // That row keeps what it has, which under tied weights is the head's gradient.
    const op::Rows row{to.part_of(dtable.tensor, padding * size, size)};
    const op::Rows kept{to.tensor(Tensor{.count = size, .stays_float32 = true})};
    to.emit(dtable.accumulate ? Operation(op::CopyRows{1, size, row, kept})
                              : op::Zero{kept.tensor});
    to.emit(sum);
    to.emit(op::CopyRows{1, size, kept, row});
  }

  std::string to_onnx(OnnxLowering& to) const {
    std::string rows = to->node("Gather", {to[table], to[ids]});
    if (ids.shape.packed) return rows;
    return to->node("Transpose", {rows}, {{"perm", onnx::Ints{0, 2, 1}}});
  }
};

}  // namespace gpurun::graph
