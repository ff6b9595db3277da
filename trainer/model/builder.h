#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "trainer/model/network.h"
#include "trainer/program/program.h"

namespace gpurun {

/// A batch on its way through the layers.
struct Value {
  TensorId id;
  Shape shape;  ///< Of one row.
  bool needs_gradient = true;

  /// The positions in one row: pixels, steps of a sequence, or 1 for a vector.
  [[nodiscard]] std::int64_t cells() const { return shape.height * shape.width; }
};

/// A parameter's tensors in one program. Both are absent for a bias that a layer does not have.
struct Weight {
  TensorId value;
  TensorId gradient;
};

/// What a program is built for.
struct Pass {
  std::int64_t rows = 1;
  bool training = true;
  bool scores = false;           ///< It does not train, but needs the targets all the same.
  bool accumulate = false;       ///< Add to the gradients of earlier micro-batches.
  bool sync_batch_norm = false;  ///< Layers that ask for it may share statistics between ranks.
};

/// Collects the operations and parameters that layers add. It knows no device and no offsets.
class Builder {
 public:
  explicit Builder(const Pass& pass) : pass_(pass) {}

  [[nodiscard]] const Pass& pass() const { return pass_; }
  [[nodiscard]] Program& program() { return program_; }
  [[nodiscard]] const std::vector<std::pair<Parameter, Weight>>& parameters() const {
    return parameters_;
  }
  [[nodiscard]] std::vector<LayerRow>& rows() { return rows_; }

  void emit(const Operation& operation) { program_.operations.push_back(operation); }
  [[nodiscard]] TensorId tensor(std::int64_t count, DType dtype = DType::f32) {
    return program_.add({.dtype = dtype, .count = count});
  }
  /// A new tensor as large as `value`'s.
  [[nodiscard]] TensorId like(const Value& value) { return tensor(program_[value.id].count); }
  [[nodiscard]] Value value(const Shape& shape, bool needs_gradient = true);
  [[nodiscard]] Weight declare(Parameter parameter);
  /// A number that no other random layer of the network has.
  [[nodiscard]] unsigned next_random_stream() { return random_streams_++; }

  /// Registers how the gradient of `output` is passed on, once it is complete.
  void on_backward(const Value& output, std::function<void(TensorId dy)> step);
  /// Adds `gradient` to that of `value`, which has several where the graph branches.
  void add_gradient(const Value& value, TensorId gradient);
  /// Emits the registered steps, last first.
  void emit_backward();

 private:
  Pass pass_;
  Program program_;
  std::vector<std::pair<Parameter, Weight>> parameters_;
  std::vector<LayerRow> rows_;
  std::vector<std::pair<TensorId, std::function<void(TensorId)>>> tape_;
  std::map<int, TensorId> gradients_;
  unsigned random_streams_ = 0;
};

}  // namespace gpurun
