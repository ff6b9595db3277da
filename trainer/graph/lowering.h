#pragma once

#include <cstdint>
#include <vector>

#include <algorithm>
#include <map>
#include <optional>
#include "trainer/graph/graph.h"
#include "trainer/graph/schedule.h"
#include "trainer/program/program.h"

namespace gpurun::graph {

/// What a graph is lowered for.
struct LoweringOptions {
  std::int64_t rows = 1;
  std::int64_t tokens = 0;   ///< Of all packed rows together, with the padding after them.
  std::int64_t longest = 0;  ///< The most in one of them; 0 for all that a record has room for.
  /// For a language model: room for the tokens whose next one counts; 0 for all.
  std::int64_t counted = 0;
  /// So many first tokens are the same in all rows, and none of them predicts a token that counts.
  /// Only attention then has them more than once; see shared_start.h.
  std::int64_t shared = 0;
  bool training = false;
  bool accumulate = false;       ///< Add to the totals and gradients of earlier micro-batches.
  bool fresh_gradients = false;  ///< But those have been taken away.
  bool sync_batch_norm = false;  ///< Operations that ask for it may share statistics between ranks.
  Augmentation augmentation;
  Tensor targets;     ///< Those of one row, if the graph has a loss.
  bool bf16 = false;  ///< A later pass narrows the activations, so none of them accumulates.
  /// For a language model: where the loss of its next tokens goes. Without, it gives their scores.
  Tensor next_token_totals;
  /// For generating: one row goes on from the tokens that attention has kept at `offset`.
  struct Cache {
    std::int64_t offset = 0;
    std::int64_t room = 0;    ///< In tokens.
    bool only_fills = false;  ///< No scores are wanted.
  };
  std::optional<Cache> cache;
  // Where the flat buffers start in the arena, in bytes.
  std::int64_t weights_offset = 0;
  std::int64_t gradients_offset = 0;
};

/// The device operations of a schedule. Activations and their gradients are left unplaced. If the
/// pass does not train, the program's result is the graph's output.
[[nodiscard]] Program lower(const Graph& graph, const Schedule& schedule,
                            const LoweringOptions& options);

/// What an operation's `forward` and `backward` work with.
class Lowering {
 public:
  /// Where a device operation is to put a parameter's gradient. False if none is wanted.
  struct Gradient {
    TensorId tensor;
    bool accumulate = false;

    explicit operator bool() const { return static_cast<bool>(tensor); }
  };
  /// For a device operation that always gives two, and either adds to both or to neither.
  struct GradientPair {
    TensorId first, second;
    bool accumulate = false;
  };

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] const LoweringOptions& options() const { return options_; }
  /// Those of all rows.
  [[nodiscard]] std::int64_t cells(const Shape& shape) const {
    if (!shape.packed) return options_.rows * shape.cells();
    return options_.tokens - std::max<std::int64_t>(options_.rows - 1, 0) * options_.shared;
  }
  /// The most tokens in a row of such a value.
  [[nodiscard]] std::int64_t longest(const Shape& shape) const {
    if (!shape.packed) return shape.width;
    return options_.longest > 0 ? std::min(options_.longest, graph_.longest_row())
                                : graph_.longest_row();
  }
  [[nodiscard]] TensorId operator[](const Value& value) const { return results_.at(value.index); }
  /// Each use has a tensor of its own, so that a pass can point one of them at a rounded copy.
  [[nodiscard]] TensorId operator[](const ParameterRef& weight);
  [[nodiscard]] TensorId targets() const { return targets_; }
  /// Where each row starts among the tokens of such a value, as `op::Offsets` gives it.
  [[nodiscard]] TensorId offsets(const Shape& shape);

  /// The `index` or `slot` of the packed tokens, which is loaded once.
  [[nodiscard]] TensorId places(op::LoadTokens::Part part);
  [[nodiscard]] TensorId tensor(const Tensor& tensor) { return program_.add(tensor); }
  /// For a batch of such rows.
  [[nodiscard]] TensorId tensor(const Shape& shape);
  /// Some values of a tensor that has its place already.
  [[nodiscard]] TensorId part_of(TensorId whole, std::int64_t first, std::int64_t count) {
    return tensor(
        {.count = count, .offset = program_[whole].offset + first * bytes_of(DType::f32)});
  }
  void emit(const Operation& operation) { program_.operations.push_back(operation); }
  /// The next floats of `LoweringOptions::cache`.
  [[nodiscard]] TensorId cache(std::int64_t count);
  /// A place for one tensor that this node's `forward` leaves to its `backward`.
  [[nodiscard]] TensorId& saved() { return saved_.at(node_); }

  /// Whether the node has gone forward before, and must change no state again.
  [[nodiscard]] bool repeats() const { return repeats_; }

  // For `backward`.
  [[nodiscard]] TensorId result() const { return results_.at(node_); }
  [[nodiscard]] bool needs_gradient(const Value& x) const {
    return schedule_.needs_gradient.at(x.index);
  }
  /// Adds `dx` to the gradient of `x`, which has several where the graph branches.
  void add_gradient(const Value& x, TensorId dx);
  [[nodiscard]] Gradient gradient_of(const ParameterRef& weight);
  [[nodiscard]] GradientPair gradients_of(const ParameterRef& first, const ParameterRef& second);

 private:
  friend Program lower(const Graph& graph, const Schedule& schedule,
                       const LoweringOptions& options);
  Lowering(const Graph& graph, const Schedule& schedule, const LoweringOptions& options);
  void run_forward(const Node& node);
  void run_backward(const Node& node);

  const Graph& graph_;
  const Schedule& schedule_;
  const LoweringOptions& options_;
  Program program_;
  TensorId targets_;
  std::map<std::int64_t, TensorId> offsets_;  ///< By the rows' length, which is 0 if it varies.
  std::map<op::LoadTokens::Part, TensorId> places_;
  std::int64_t cached_bytes_ = 0;
  int node_ = 0;
  bool repeats_ = false;
  std::vector<TensorId> results_;  ///< By node.
  std::vector<TensorId> saved_;    ///< Likewise.
  /// Likewise: whose tensor its result is. A mere view of another shares that one's gradient, and
  /// has no backward pass.
  std::vector<int> owners_;
  std::vector<TensorId> gradients_;  ///< By owner.
  std::vector<bool> has_gradient_;   ///< By parameter: whether a later use has already given one.
};

}  // namespace gpurun::graph
