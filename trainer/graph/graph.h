#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/core/error.h"
#include "common/core/records.h"
#include "common/core/shape.h"
#include "trainer/graph/parameter.h"
#include "trainer/program/augmentation.h"
#include "trainer/program/tensor.h"

namespace gpurun::graph {

class Lowering;
class OnnxLowering;

/// The result of a node: a batch of rows of one shape.
struct Value {
  int index = -1;  ///< The node's.
  Shape shape;
};

/// A parameter, as an operation refers to it. To use one twice ties it. The default is "none", for
/// an optional one.
struct ParameterRef {
  int index = -1;
  std::vector<std::int64_t> shape;

  explicit operator bool() const { return index >= 0; }
  /// Ensures that it has this shape, if it is present.
  void expect(const std::vector<std::int64_t>& wanted) const {
    ensure(index < 0 || shape == wanted, "a parameter fits its operation");
  }
};

/// What an operation reads.
struct Uses {
  std::vector<Value> values;
  std::vector<ParameterRef> weights;
};

/// An operation is a struct of its operands and settings, in a file of its own in ops/.
template <typename T>
concept Op = requires(const T op, Lowering& to, TensorId dy, OnnxLowering& onnx) {
  { T::kName } -> std::convertible_to<std::string_view>;  // That of its file.
  { op.uses() } -> std::same_as<Uses>;
  { op.shape() } -> std::same_as<Shape>;
  // Emits the device operations that compute the result, and returns its tensor.
  { op.forward(to) } -> std::same_as<TensorId>;
  // Emits those that pass the result's gradient on to its operands.
  op.backward(to, dy);
  // Returns the name of the result, which has its channels first.
  { op.to_onnx(onnx) } -> std::same_as<std::string>;
};

/// An operation of any kind.
class Node {
 public:
  Node(std::string_view kind, Uses used, const Shape& result)
      : name(kind), uses(std::move(used)), shape(result) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node() = default;

  virtual TensorId forward(Lowering& to) const = 0;
  virtual void backward(Lowering& to, TensorId dy) const = 0;
  virtual std::string to_onnx(OnnxLowering& to) const = 0;

  const std::string_view name;
  const Uses uses;
  const Shape shape;
};

template <Op T>
class NodeOf final : public Node {
 public:
  explicit NodeOf(T given) : Node(T::kName, given.uses(), given.shape()), op(std::move(given)) {}

  TensorId forward(Lowering& to) const override { return op.forward(to); }
  void backward(Lowering& to, TensorId dy) const override { op.backward(to, dy); }
  std::string to_onnx(OnnxLowering& to) const override { return op.to_onnx(to); }

  const T op;
};

/// What a model computes: operations in order, each on earlier results and on parameters. The last
/// one's result is the output. It knows no device, no number of rows and no gradient.
class Graph {
 public:
  /// The next field of each record. If there are several, each is padded to four bytes.
  Value input(const Shape& shape, const RecordFormat& format, const ChannelScaling& scaling = {});
  /// Its name must be new.
  ParameterRef declare(Parameter parameter);
  template <Op T>
  Value add(T op) {
    nodes_.push_back(std::make_shared<const NodeOf<T>>(std::move(op)));
    return output();
  }
  /// A number that no other random operation of the graph has.
  unsigned next_random_stream() { return random_streams_++; }
  /// For the passes that come before `finish`.
  [[nodiscard]] Parameter& parameter(std::size_t index) { return parameters_.at(index); }
  /// Gives each trained parameter a `Parameter::average`. Call it once they are all declared.
  void average_weights();
  /// Lays the parameters out. Call it once they are all declared.
  void finish(const LayoutOptions& options = {}) { layout_ = lay_out(parameters_, options); }

  [[nodiscard]] int size() const { return static_cast<int>(nodes_.size()); }
  [[nodiscard]] const Node& node(int index) const { return *nodes_.at(index); }
  [[nodiscard]] Value output() const { return {size() - 1, node(size() - 1).shape}; }
  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  [[nodiscard]] const Parameter& operator[](const ParameterRef& weight) const {
    return parameters_.at(weight.index);
  }
  /// What a pass that does not train reads for it.
  [[nodiscard]] const Parameter& for_inference(const ParameterRef& weight) const {
    const int average = (*this)[weight].average;
    return parameters_.at(average >= 0 ? average : weight.index);
  }
  [[nodiscard]] const FlatLayout& layout() const { return layout_; }
  /// Of a record's inputs.
  [[nodiscard]] std::int64_t record_bytes() const { return record_bytes_; }
  /// The most tokens in a record of its packed input; 0 if it has none.
  [[nodiscard]] std::int64_t longest_row() const { return longest_row_; }

  /// The operations of one kind, in order.
  template <Op T>
  [[nodiscard]] std::vector<T> all() const {
    std::vector<T> found;
    for (const auto& one : nodes_) {
      if (const auto* typed = dynamic_cast<const NodeOf<T>*>(one.get())) found.push_back(typed->op);
    }
    return found;
  }

 private:
  std::vector<std::shared_ptr<const Node>> nodes_;
  std::vector<Parameter> parameters_;
  FlatLayout layout_;
  std::int64_t record_bytes_ = 0;
  std::int64_t longest_row_ = 0;
  unsigned random_streams_ = 0;
};

/// A line for each node, such as "v2 = linear(v1, output.weight) [10]".
[[nodiscard]] std::string dump(const Graph& graph);

}  // namespace gpurun::graph
