#pragma once

#include <cstdint>
#include "trainer/graph/graph.h"
#include "trainer/graph/lowering.h"

namespace gpurun::graph {

/// Chats often open with the same system prompt. A causal model computes the same for it in every
/// row, so values hold it once. Attention needs whole rows, and converts with this. Where nothing
/// is shared, each function returns its argument.
class SharedStart {
 public:
  explicit SharedStart(Lowering& to) : to_(to), shared_(to.options().shared) {}

  /// For whole rows of a value of this shape.
  [[nodiscard]] TensorId whole_tensor(const Shape& shape) const;
  [[nodiscard]] TensorId expand(TensorId x, const Shape& shape) const;
  [[nodiscard]] TensorId contract(TensorId whole, const Shape& shape) const;
  // Their backward passes.
  [[nodiscard]] TensorId expand_backward(TensorId dwhole, const Shape& shape) const;
  [[nodiscard]] TensorId contract_backward(TensorId dy, const Shape& shape) const;

 private:
  Lowering& to_;
  std::int64_t shared_;
};

}  // namespace gpurun::graph
