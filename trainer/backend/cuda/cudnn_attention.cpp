// cuDNN finds attention in a graph of matmuls and pointwise operations, and compiles one kernel for
// it. It knows only certain patterns, so the order of operations and operands, the types in between
// and even a multiplication by 1 are those that NVIDIA's cudnn-frontend gives it.
#include "trainer/backend/cuda/cudnn_attention.h"

#include <limits>
#include <optional>
#include <utility>

namespace gpurun::cuda {
namespace {

class AttentionGraph {
 public:
  AttentionGraph(DnnGraph& graph, const PaddedAttention& attention, std::byte* workspace)
      : graph_(graph),
        a_(attention),
        workspace_(workspace),
        query_lengths_(lengths()),
        key_lengths_(lengths()),
        scale_(constant(attention.scale)) {}

  void forward() {
    const Value scores = hide_future(scores_of(stored(Part::q), stored(Part::k, true)));
    const Value most = reduce(kCUDNN_REDUCE_TENSOR_MAX, scores, passing(of_queries(1)));
    const Value powers = apply(kCUDNN_POINTWISE_EXP, {apply(kCUDNN_POINTWISE_SUB, {scores, most})});
    const Value sum = reduce(kCUDNN_REDUCE_TENSOR_ADD, powers, passing(of_queries(1)));
    apply(kCUDNN_POINTWISE_ADD, {most, apply(kCUDNN_POINTWISE_LOG, {sum})},
          stored(Part::statistics));
    const Value probabilities = apply(kCUDNN_POINTWISE_DIV, {powers, sum},
                                      passing(of_queries(a_.length, kCUDNN_DATA_BFLOAT16)));
    multiply(probabilities, stored(Part::v), stored(Part::y),
             {.m = &query_lengths_, .k = &key_lengths_});
  }

  /// With dq as a plain product, and not added up in a float32 tensor, it is deterministic.
  void backward() {
    const Value q = stored(Part::q);
    const Value k = stored(Part::k, true);
    const Value dy = stored(Part::dy);
    const Value dy_y =
        reduce(kCUDNN_REDUCE_TENSOR_ADD, apply(kCUDNN_POINTWISE_MUL, {dy, stored(Part::y)}),
               passing(of_queries(1)));
    const Value deltas = apply(kCUDNN_POINTWISE_MUL, {dy_y, constant(1)}, stored(Part::deltas));

    const Value exponents =
        apply(kCUDNN_POINTWISE_SUB, {scores_of(q, k), stored(Part::statistics)});
    const Value probabilities = apply(kCUDNN_POINTWISE_EXP, {hide_future(exponents)});
    sum_over_queries(probabilities, dy, stored(Part::dv));

    const Value slopes = apply(kCUDNN_POINTWISE_SUB, {pairs(dy, stored(Part::v, true)), deltas});
    const Value gradients =
        apply(kCUDNN_POINTWISE_MUL, {apply(kCUDNN_POINTWISE_MUL, {slopes, probabilities}), scale_});
    sum_over_queries(gradients, q, stored(Part::dk));
    multiply(gradients, transposed(k, kCUDNN_DATA_FLOAT), stored(Part::dq),
             {.m = &query_lengths_, .k = &key_lengths_});
  }

 private:
  using Part = PaddedAttention::Part;
  using Layout = DnnGraph::TensorLayout;

  struct Value {
    const DnnDescriptor* tensor;
    Layout layout;
  };
  /// The sizes of a matmul that each row has for itself.
  struct RowSizes {
    const Value *m = nullptr, *n = nullptr, *k = nullptr;
  };

  [[nodiscard]] Layout dense(std::int64_t heads, std::int64_t size, int type) const {
    const std::int64_t length = a_.length;
    return {{a_.rows, heads, length, size}, {heads * length * size, length * size, size, 1}, type};
  }
  [[nodiscard]] Layout of_queries(std::int64_t size, int type = kCUDNN_DATA_FLOAT) const {
    return dense(a_.heads, size, type);
  }
  static Layout swapped(Layout layout) {
    std::swap(layout.sizes[2], layout.sizes[3]);
    std::swap(layout.strides[2], layout.strides[3]);
    return layout;
  }

  Value passing(const Layout& layout) { return {&graph_.tensor(layout, nullptr), layout}; }
  Value constant(float value) { return {&graph_.constant(value), {}}; }
  Value lengths() {
    const Layout layout{{a_.rows, 1, 1, 1}, {1, 1, 1, 1}, kCUDNN_DATA_INT32};
    return {&graph_.tensor(layout, workspace_ + a_.offset_of(Part::lengths)), layout};
  }
  Value stored(Part part, bool transpose = false) {
    const std::int64_t size = a_.size_of(part);
    Layout layout =
        dense(a_.heads_of(part), size, size == 1 ? kCUDNN_DATA_FLOAT : kCUDNN_DATA_BFLOAT16);
    if (transpose) layout = swapped(layout);
    return {&graph_.tensor(layout, workspace_ + a_.offset_of(part)), layout};
  }

  /// Without `result`, it gives float32 values in the shape of the first input.
  Value apply(int mode, const std::vector<Value>& inputs, std::optional<Value> result = {},
              int computed_in = kCUDNN_DATA_FLOAT) {
    if (!result) result = passing(of_queries(inputs.front().layout.sizes[3]));
    std::vector<const DnnDescriptor*> tensors;
    tensors.reserve(inputs.size());
    for (const Value& input : inputs) tensors.push_back(input.tensor);
    graph_.pointwise(mode, tensors, *result->tensor, computed_in);
    return *result;
  }
  Value compare(int mode, const Value& x, const Value& y) {
    return apply(mode, {x, y}, passing(of_queries(a_.length, kCUDNN_DATA_BOOLEAN)),
                 kCUDNN_DATA_BOOLEAN);
  }
  /// Each score's query and key.
  std::pair<Value, Value> indices(const Value& scores, int computed_in) {
    const auto along = [&](std::int64_t axis) {
      const Value index = passing(of_queries(a_.length, kCUDNN_DATA_INT32));
      graph_.pointwise(kCUDNN_POINTWISE_GEN_INDEX, {scores.tensor}, *index.tensor, computed_in,
                       axis);
      return index;
    };
    return {along(2), along(3)};
  }

  Value reduce(int mode, const Value& x, const Value& y) {
    DnnDescriptor& function = graph_.add(kCUDNN_BACKEND_REDUCTION_DESCRIPTOR);
    function.set(kCUDNN_ATTR_REDUCTION_COMP_TYPE, kCUDNN_TYPE_DATA_TYPE, {kCUDNN_DATA_FLOAT});
    function.set(kCUDNN_ATTR_REDUCTION_OPERATOR, kCUDNN_TYPE_REDUCTION_OPERATOR_TYPE, {mode});
    function.finalize();
    DnnDescriptor& operation = graph_.add(kCUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR);
    operation.set(kCUDNN_ATTR_OPERATION_REDUCTION_DESC, function);
    operation.set(kCUDNN_ATTR_OPERATION_REDUCTION_XDESC, *x.tensor);
    operation.set(kCUDNN_ATTR_OPERATION_REDUCTION_YDESC, *y.tensor);
    graph_.add_operation(operation);
    return y;
  }

  Value multiply(const Value& a, const Value& b, const Value& c, const RowSizes& sizes) {
    DnnDescriptor& function = graph_.add(kCUDNN_BACKEND_MATMUL_DESCRIPTOR);
    function.set(kCUDNN_ATTR_MATMUL_COMP_TYPE, kCUDNN_TYPE_DATA_TYPE, {kCUDNN_DATA_FLOAT});
    function.finalize();
    DnnDescriptor& operation = graph_.add(kCUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
    operation.set(kCUDNN_ATTR_OPERATION_MATMUL_DESC, function);
    const auto set = [&](int attribute, const Value* value) {
      if (value != nullptr) operation.set(attribute, *value->tensor);
    };
    set(kCUDNN_ATTR_OPERATION_MATMUL_ADESC, &a);
    set(kCUDNN_ATTR_OPERATION_MATMUL_BDESC, &b);
    set(kCUDNN_ATTR_OPERATION_MATMUL_CDESC, &c);
    set(kCUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, sizes.m);
    set(kCUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, sizes.n);
    set(kCUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, sizes.k);
    graph_.add_operation(operation);
    return c;
  }

  Value transposed(const Value& x, int type) {
    Layout layout = swapped(x.layout);
    layout.type = type;
    const Value y = passing(layout);
    DnnDescriptor& operation = graph_.add(kCUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR);
    operation.set(kCUDNN_ATTR_OPERATION_RESHAPE_XDESC, *x.tensor);
    operation.set(kCUDNN_ATTR_OPERATION_RESHAPE_YDESC, *y.tensor);
    graph_.add_operation(operation);
    return y;
  }

  /// Each query's values times each key's, which are transposed.
  Value pairs(const Value& queries, const Value& keys) {
    return multiply(queries, keys, passing(of_queries(a_.length)),
                    {.m = &query_lengths_, .n = &key_lengths_});
  }

  Value keep_where(const Value& seen, const Value& scores) {
    const Value hidden = constant(-std::numeric_limits<float>::infinity());
    return apply(kCUDNN_POINTWISE_BINARY_SELECT, {scores, hidden, seen});
  }

  /// Scaled, and with the padding hidden.
  Value scores_of(const Value& q, const Value& k) {
    const Value scores = apply(kCUDNN_POINTWISE_MUL, {pairs(q, k), scale_});
    const auto [query, key] = indices(scores, kCUDNN_DATA_INT32);
    const Value has_query = compare(kCUDNN_POINTWISE_CMP_LT, query, query_lengths_);
    const Value has_key = compare(kCUDNN_POINTWISE_CMP_LT, key, key_lengths_);
    return keep_where(compare(kCUDNN_POINTWISE_LOGICAL_AND, has_query, has_key), scores);
  }

  Value hide_future(const Value& scores) {
    if (!a_.causal) return scores;
    const auto [query, key] = indices(scores, kCUDNN_DATA_FLOAT);
    return keep_where(compare(kCUDNN_POINTWISE_CMP_GE, query, key), scores);
  }

  /// Gives each key the sum of the queries' `values`, by their weights, over all heads that share
  /// it.
  void sum_over_queries(const Value& weights, const Value& values, const Value& result) {
    const bool shared = a_.key_heads < a_.heads;
    const Value by_key = transposed(weights, kCUDNN_DATA_BFLOAT16);
    const Value by_head = shared ? passing(of_queries(a_.head_size, kCUDNN_DATA_BFLOAT16)) : result;
    multiply(by_key, values, by_head, {.m = &key_lengths_, .k = &query_lengths_});
    if (shared) reduce(kCUDNN_REDUCE_TENSOR_ADD, by_head, result);
  }

  DnnGraph& graph_;
  PaddedAttention a_;
  std::byte* workspace_;
  Value query_lengths_, key_lengths_, scale_;
};

}  // namespace

void add_attention(DnnGraph& graph, const PaddedAttention& attention, std::byte* workspace) {
  AttentionGraph writer(graph, attention, workspace);
  if (attention.backward) {
    writer.backward();
  } else {
    writer.forward();
  }
}

}  // namespace gpurun::cuda
