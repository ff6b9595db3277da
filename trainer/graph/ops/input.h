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
  ChannelScaling scaling;   ///< For an image.

  [[nodiscard]] static Uses uses() { return {}; }
  [[nodiscard]] Shape shape() const { return row; }

  /// The first field brings the targets along.
  TensorId forward(Lowering& to) const {
    const TensorId targets = offset == 0 ? to.targets() : TensorId{};
    if (row.packed) return load_tokens(to, {.targets = targets});
    const TensorId y = to.tensor(row);
    const bool image = row.kind == ShapeKind::image;
    to.emit(op::LoadBatch{.format = format,
                          .rows = to.options().rows,
                          .x = y,
                          .targets = targets,
                          .augmentation = image ? to.options().augmentation : Augmentation{},
                          .offset = offset,
                          .record_bytes = to.graph().record_bytes(),
                          .scaling = scaling});
    return y;
  }
  /// Fills in the rest of `load`, and emits it.
  TensorId load_tokens(Lowering& to, op::LoadTokens load) const {
    load.format = format;
    load.continues = to.options().cache.has_value();
    load.rows = to.options().rows;
    load.tokens = to.options().tokens;
    load.shared = to.options().shared;
    load.offset = offset;
    load.record_bytes = to.graph().record_bytes();
    load.offsets = to.offsets(row);
    load.y = load.part == op::LoadTokens::Part::slot ? to.tensor(Tensor{DType::i32, load.tokens})
                                                     : to.tensor(row);
    to.emit(load);
    return load.y;
  }

  static void backward(Lowering& /*to*/, TensorId /*dy*/) {}

  std::string to_onnx(OnnxLowering& to) const {
    std::string x = to.next_input();
    if (row.packed) to.padded = {.mask = to.next_input(), .marks = to.next_input()};
    if (scaling.channels == 0) return x;
    const auto by_channel = [&](const float* values) {
      const std::string list = to->floats({values, values + scaling.channels});
      return to->node("Unsqueeze", {list, to->integers({1, 2})});
    };
    x = to->node("Mul", {x, by_channel(scaling.gain)});
    return to->node("Add", {x, by_channel(scaling.shift)});
  }
};

[[nodiscard]] inline Input packed_input(const Graph& graph) {
  std::vector<Input> inputs = graph.all<Input>();
  std::erase_if(inputs, [](const Input& input) { return !input.row.packed; });
  return inputs.at(0);
}

}  // namespace gpurun::graph
