#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "trainer/graph/graph.h"
#include "trainer/onnx/writer.h"

namespace gpurun::graph {

/// Adds the graph to an ONNX model, and returns the name of its output. `inputs` names a value for
/// each of the graph's; like all others but `ShapeKind::states`, they have their channels first. A
/// packed one is padded, and is followed by its `PaddedRows`. `weights` is the flat
/// buffer.
[[nodiscard]] std::string to_onnx(const Graph& graph, std::span<const float> weights,
                                  const onnx::Names& inputs, onnx::Writer& writer);

/// What an operation's `to_onnx` works with.
class OnnxLowering {
 public:
  /// What goes with the ids of packed rows. Both are [N, length] of 0 or 1.
  struct PaddedRows {
    std::string mask;   ///< 0 for the padding, which comes last.
    std::string marks;  ///< Empty if no token is marked.
  };
  PaddedRows padded;
  /// The mask as a term of attention's scores, once one has needed it.
  std::string attention_bias;

  [[nodiscard]] onnx::Writer* operator->() { return &writer_; }
  [[nodiscard]] const std::string& operator[](const Value& x) const { return results_.at(x.index); }
  /// Empty for none, as ONNX has it. A tied weight is stored once.
  [[nodiscard]] std::string operator[](const ParameterRef& weight) {
    return weight ? stored(weight, weight.shape.size()) : "";
  }
  /// With axes of length 1 after its own, up to `axes` in all.
  [[nodiscard]] std::string stored(const ParameterRef& weight, std::size_t axes);
  [[nodiscard]] const std::string& next_input() { return inputs_.at(inputs_taken_++); }

  /// Applies `function`, which works on the last axis, to the channels of `x`.
  [[nodiscard]] std::string over_channels(
      const Value& x, const std::function<std::string(const std::string&)>& function);

 private:
  friend std::string to_onnx(const Graph& graph, std::span<const float> weights,
                             const onnx::Names& inputs, onnx::Writer& writer);
  OnnxLowering(const Graph& graph, std::span<const float> weights, const onnx::Names& inputs,
               onnx::Writer& writer)
      : graph_(graph), weights_(weights), inputs_(inputs), writer_(writer) {}

  const Graph& graph_;
  std::span<const float> weights_;
  const onnx::Names& inputs_;
  onnx::Writer& writer_;
  std::size_t inputs_taken_ = 0;
  onnx::Names results_;  ///< By node.
  std::map<std::string, std::string> stored_;
};

}  // namespace gpurun::graph
