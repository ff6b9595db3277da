// A matrix of a batch is one key head of one row. The queries of all heads that share it lie one
// below the other, so the products also add up its gradients over those heads.
#include "trainer/backend/cuda/attention_by_matmuls.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "trainer/backend/cuda/algorithm_selector.h"
#include "trainer/backend/cuda/attention_binding.h"
#include "trainer/backend/cuda/cublas.h"
#include "trainer/program/batched_attention.h"

namespace gpurun::cuda {
namespace {

/// A batch of matrices [lines, columns] in the workspace.
struct Matrices {
  kernel::Reals values;
  std::int64_t lines, columns;
  bool transposed = false;  ///< They are stored as [columns, lines].

  [[nodiscard]] Matrices t() const { return {values, columns, lines, !transposed}; }
  [[nodiscard]] const float* floats() const { return static_cast<const float*>(values.data); }
};

/// Lays out one block of rows in the workspace, and binds the work on it for each block in turn.
class RowBlock {
 public:
  RowBlock(const op::Attention& attention, bool backward, Binding& binding)
      : a_(attention),
        b_(binding),
        shape_(binding.program, attention, backward),
        rows_(shape_.rows_within(binding.workspace.size())),
        used_(shape_.delta_bytes) {}

  Matrices new_queries() { return take(queries(), shape_.head_size, shape_.type); }
  Matrices new_keys() { return take(shape_.length, shape_.head_size, shape_.type); }
  Matrices new_scores() { return take(queries(), shape_.length, DType::f32); }
  Matrices new_weights() { return take(queries(), shape_.length, shape_.type); }

  /// c = x y. A last block with fewer rows also multiplies what the one before has left.
  [[nodiscard]] std::optional<Selection> product(const Matrices& x, const Matrices& y,
                                                 const Matrices& c) const {
    constexpr std::int64_t kRoom = BatchedAttention::kLibraryBytes;
    const op::Matmul o{x.lines, y.columns, x.columns, x.transposed, y.transposed};
    const auto batch = static_cast<std::int32_t>(rows_ * a_.key_heads);
    return b_.selector.select(
        {.library = b_.cublas->library(),
         .operation = fmt::format("batch of {} matmuls of {} x {}{} by {} x {}{}{}", batch, o.m,
                                  o.k, o.transpose_a ? " (transposed)" : "", o.k, o.n,
                                  o.transpose_b ? " (transposed)" : "",
                                  x.values.bf16 != c.values.bf16 ? " to floats" : ""),
         .bf16 = shape_.type == DType::bf16,
         .hot = b_.program.hot,
         .room = kRoom},
        b_.cublas->list(o, {.a = x.values, .b = y.values, .c = c.values, .batch = batch},
                        b_.workspace.pointer(shape_.delta_bytes + rows_ * shape_.row_bytes),
                        kRoom));
  }

  /// Moves on to the first rows, or the next. False if there are none.
  bool advance() {
    first_row_ = std::exchange(end_row_, std::min(end_row_ + rows_, a_.rows));
    return first_row_ < end_row_;
  }

  void copy(Copy direction, const op::Columns& packed, const Matrices& padded) const {
    launch_copy(direction, a_, packed,
                {.values = padded.values,
                 .first_row = first_row_,
                 .rows = end_row_ - first_row_,
                 .heads = a_.key_heads * padded.lines / shape_.length,
                 .length = shape_.length,
                 .size = a_.head_size,
                 .padded_size = shape_.head_size},
                b_);
  }
  void multiply(const Selection& product) const { b_.add(product.task, product.method); }

  [[nodiscard]] kernel::PaddedScores describe(const Matrices& scores,
                                              const Matrices& weights) const {
    return {.attention = attention_of(a_, b_),
            .scores = scores.floats(),
            .weights = weights.values,
            .first_row = narrow(first_row_),
            .rows = narrow(end_row_ - first_row_),
            .length = narrow(shape_.length)};
  }
  /// The lines of the scores of the present rows.
  [[nodiscard]] std::int64_t lines() const {
    return (end_row_ - first_row_) * a_.heads * shape_.length;
  }

 private:
  [[nodiscard]] std::int64_t queries() const { return a_.heads / a_.key_heads * shape_.length; }

  Matrices take(std::int64_t lines, std::int64_t columns, DType type) {
    const kernel::Reals values{b_.workspace.pointer(used_), type == DType::bf16 ? 1U : 0U};
    used_ += rows_ * a_.key_heads * lines * columns * bytes_of(type);
    ensure(used_ <= shape_.delta_bytes + rows_ * shape_.row_bytes,
           "a block is as large as planned");
    return {values, lines, columns};
  }

  const op::Attention& a_;
  Binding& b_;
  BatchedAttention shape_;
  std::int64_t rows_;
  std::int64_t used_;
  std::int64_t first_row_ = 0, end_row_ = 0;
};

}  // namespace

const char* why_not_matmuls(const op::Attention& a, bool backward, const Binding& b) {
  constexpr int kFirstWithTf32AndBf16 = 80;
  if (b.cublas == nullptr) return "there is no cuBLASLt";
  if (b.device.capability < kFirstWithTf32AndBf16 ||
      !(b.is_bf16(a.q.tensor) || b.cublas->has_tf32()))
    return "they would have no tensor cores";
  if (const char* reason = why_not_batched(b.program, a)) return reason;
  if (BatchedAttention(b.program, a, backward).rows_within(b.workspace.size()) == 0)
    return "the workspace cannot hold a row's scores";
  return nullptr;
}

bool by_matmuls(const op::Attend& o, Binding& b) {
  const op::Attention& a = o.attention;
  RowBlock block(a, false, b);
  const Matrices q = block.new_queries();
  const Matrices k = block.new_keys();
  const Matrices v = block.new_keys();
  const Matrices scores = block.new_scores();
  const Matrices weights = block.new_weights();
  const Matrices y = block.new_queries();
  const std::optional<Selection> to_scores = block.product(q, k.t(), scores);
  const std::optional<Selection> to_y = block.product(weights, v, y);
  if (!to_scores || !to_y) return false;

  const std::int64_t lanes = lanes_for(scores.columns);
  while (block.advance()) {
    block.copy(Copy::pad, a.q, q);
    block.copy(Copy::pad, a.k, k);
    block.copy(Copy::pad, a.v, v);
    block.multiply(*to_scores);
    b.launch_threads(
        kernel::WeighScores{block.describe(scores, weights), b.at(o.statistics), narrow(lanes)},
        block.lines() * lanes);
    block.multiply(*to_y);
    block.copy(Copy::unpad, all_heads(o.y, a), y);
  }
  return true;
}

bool by_matmuls(const op::AttendBackward& o, Binding& b) {
  const op::Attention& a = o.attention;
  RowBlock block(a, true, b);
  const Matrices q = block.new_queries();
  const Matrices k = block.new_keys();
  const Matrices v = block.new_keys();
  const Matrices dy = block.new_queries();
  const Matrices scores = block.new_scores();
  const Matrices slopes = block.new_scores();
  const Matrices weights = block.new_weights();
  const Matrices gradients = block.new_weights();
  const Matrices dq = block.new_queries();
  // Each takes the place of its input, which has been used by then.
  const Matrices& dv = v;
  const Matrices& dk = k;
  const std::optional<Selection> to_scores = block.product(q, k.t(), scores);
  const std::optional<Selection> to_slopes = block.product(dy, v.t(), slopes);
  const std::optional<Selection> to_dq = block.product(gradients, k, dq);
  const std::optional<Selection> to_dk = block.product(gradients.t(), q, dk);
  const std::optional<Selection> to_dv = block.product(weights.t(), dy, dv);
  if (!to_scores || !to_slopes || !to_dq || !to_dk || !to_dv) return false;

  const float* deltas = launch_deltas(o, b);
  while (block.advance()) {
    block.copy(Copy::pad, a.q, q);
    block.copy(Copy::pad, a.k, k);
    block.copy(Copy::pad, a.v, v);
    block.copy(Copy::pad, all_heads(o.dy, a), dy);
    block.multiply(*to_scores);
    block.multiply(*to_slopes);
    b.launch_threads(kernel::WeighScoresBackward{.block = block.describe(scores, weights),
                                                 .statistics = b.at(o.statistics),
                                                 .deltas = deltas,
                                                 .slopes = slopes.floats(),
                                                 .gradients = gradients.values},
                     block.lines() * scores.columns / 4);
    block.multiply(*to_dq);
    block.multiply(*to_dk);
    block.multiply(*to_dv);
    block.copy(Copy::unpad, o.dq, dq);
    block.copy(Copy::unpad, o.dk, dk);
    block.copy(Copy::unpad, o.dv, dv);
  }
  return true;
}

}  // namespace gpurun::cuda
