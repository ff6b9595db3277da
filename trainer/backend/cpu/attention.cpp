// A thread takes one head of one row at a time, and of that a block of queries.
#include <array>
#include <numeric>
#include <vector>

#include "trainer/backend/attention_limits.h"
#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/scratch.h"
#include "trainer/backend/cpu/softmax.h"
#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {
namespace {

/// A tensor's line for each token, from some token and column on.
struct TokenLines {
  float* data = nullptr;
  Index stride = 0;

  [[nodiscard]] float* operator[](Index token) const { return data + token * stride; }
  [[nodiscard]] TokenLines from(Index token, Index column = 0) const {
    return {(*this)[token] + column, stride};
  }
};

TokenLines lines_of(const op::Columns& columns, const Binding& binding) {
  return {binding.at(columns.tensor) + columns.first, columns.stride};
}

/// The products of one block of scores, which are [keys, queries].
class HeadProducts {
 public:
  HeadProducts(const Kernels& kernels, Index head_size)
      : kernels_(&kernels),
        size_(head_size),
        in_order_(static_cast<std::size_t>(std::max(head_size, kQueryBlock))) {
    std::iota(in_order_.begin(), in_order_.end(), 0);
    for (Index key = 0; key < kKeyBlock; ++key) by_key_.push_back(key * kScoreStride);
  }

  /// The lines as whole vectors that do not evict each other from the cache: as they are if they
  /// are few, and else as a copy in `room`.
  [[nodiscard]] TokenLines compact(TokenLines lines, Index count, Index length, float* room) const {
    if (length <= kQueryBlock && size_ % kernels_->lanes == 0) return lines;
    const TokenLines copy{room, point_stride(size_)};
    for (Index i = 0; i < count; ++i) std::copy_n(lines[i], size_, copy[i]);
    return copy;
  }

  /// Whole vectors are much faster, so it takes in up to `available` lines. Those beyond the block
  /// stay in their own lanes.
  void pack(const ScoreBlock& block, TokenLines queries, Index available, float* packed) const {
    const Index lines = std::min(round_up(block.queries, kernels_->lanes), available);
    kernels_->dense.pack_transposed(queries.data, queries.stride, size_, lines, packed);
  }

  /// scores = keys times the packed queries.
  void score(const ScoreBlock& block, TokenLines keys, const float* packed, float* scores) const {
    kernels_->dense.multiply({.m = block.keys,
                              .n = round_up(block.queries, kernels_->lanes),
                              .k = size_,
                              .a = keys[block.first_key],
                              .a_rows = {.stride = keys.stride},
                              .a_depth = in_order_.data(),
                              .b = packed,
                              .c = scores,
                              .c_rows = {.stride = kScoreStride}});
  }

  /// Gives each query the sum of the keys' lines, weighted by its scores. Later keys add to it.
  void sum_over_keys(const ScoreBlock& block, const float* scores, TokenLines keys,
                     TokenLines sums) const {
    for (Index done = 0; done < block.keys; done += kKeyBlock) {
      kernels_->dense.multiply({.m = block.queries,
                                .n = size_,
                                .k = std::min(kKeyBlock, block.keys - done),
                                .a = scores + done * kScoreStride,
                                .a_rows = {.stride = 1},
                                .a_depth = by_key_.data(),
                                .b = keys[block.first_key + done],
                                .b_stride = keys.stride,
                                .c = sums.data,
                                .c_rows = {.stride = sums.stride},
                                .accumulate = block.first_key + done > 0});
    }
  }

  /// Gives each key the sum of the queries' lines, weighted by its scores.
  void sum_over_queries(const ScoreBlock& block, const float* scores, TokenLines queries,
                        TokenLines sums, bool accumulate) const {
    kernels_->dense.multiply({.m = block.keys,
                              .n = size_,
                              .k = block.queries,
                              .a = scores,
                              .a_rows = {.stride = kScoreStride},
                              .a_depth = in_order_.data(),
                              .b = queries.data,
                              .b_stride = queries.stride,
                              .c = sums[block.first_key],
                              .c_rows = {.stride = sums.stride},
                              .accumulate = accumulate});
  }

 private:
  const Kernels* kernels_;
  Index size_;
  std::vector<Index> in_order_, by_key_;
};

/// What both passes are bound to.
struct BoundAttention {
  template <typename Op>
  BoundAttention(const Op& o, const Binding& binding)
      : a(o.attention),
        offsets(binding.at<std::int32_t>(a.offsets)),
        q(lines_of(a.q, binding)),
        k(lines_of(a.k, binding)),
        v(lines_of(a.v, binding)),
        y{binding.at(o.y), a.heads * a.head_size},
        statistics{binding.at(o.statistics), a.heads},
        products(binding.kernels, a.head_size),
        scratch(binding.workspace, layout_of(binding.program, o, binding.threads)) {
    check_limits(a);
  }

  [[nodiscard]] Index length(Index row) const { return Index{offsets[row + 1]} - offsets[row]; }

  /// In a short causal row, smaller blocks spare much of what lies beyond the diagonal.
  [[nodiscard]] Index block_size(Index row) const {
    return a.causal && length(row) <= 2 * kQueryBlock ? kQueryBlock / 4 : kQueryBlock;
  }

  /// Calls task(part, row, head) for so many heads of each row that has tokens.
  template <typename Body>
  void for_each_head(Index heads, const Body& task) const {
    ensure(offsets[0] == 0 && offsets[a.rows] <= a.tokens, "the rows lie within the tokens");
    for (Index row = 0; row < a.rows; ++row)
      ensure(length(row) >= 0 && length(row) <= a.longest, "no row is longer than the longest");
    // Neighbouring heads share cache lines and pages, so threads take several where there are many.
    const int parts = scratch.layout().parts();
    const Index together = std::clamp<Index>(a.rows * heads / (Index{16} * parts), 1, heads);
    for_each_slice(parts, a.rows * heads, together, [&](int part, Index first, Index count) {
      for (Index i = first; i < first + count; ++i) {
        if (length(i / heads) > 0) task(part, i / heads, i % heads);
      }
    });
  }

  /// A key head's keys and values.
  [[nodiscard]] std::array<TokenLines, 2> keys_of(int part, Index row, Index key_head) const {
    const auto compact = [&](TokenLines lines, Index place) {
      return products.compact(lines.from(offsets[row], key_head * a.head_size), length(row),
                              length(row), scratch.input(part) + place);
    };
    return {compact(k, 0), compact(v, scratch.layout().input / 2)};
  }

  /// With all the keys that its queries see.
  [[nodiscard]] ScoreBlock block_at(const StepParams& params, Index row, Index head,
                                    Index first_query) const {
    const Index queries = std::min(block_size(row), length(row) - first_query);
    return {a,           params,  row, head,
            first_query, queries, 0,   a.causal ? first_query + queries : length(row)};
  }

  /// Starts to fetch a short row's next head. The processor does not foresee lines so far apart.
  /// It is inlined, since GCC drops calls that only prefetch.
  [[gnu::always_inline]] void prefetch_next(TokenLines lines, Index row, Index head,
                                            Index heads) const {
    if (length(row) > block_size(row) || head + 1 == heads) return;
    for (Index token = offsets[row]; token < offsets[row + 1]; ++token) {
      for (Index c = 0; c < a.head_size; c += kWidest)
        __builtin_prefetch(lines[token] + (head + 1) * a.head_size + c, 0, 2);
    }
  }

  void clear_padding(TokenLines lines, Index width) const {
    for (Index token = offsets[a.rows]; token < a.tokens; ++token)
      std::fill_n(lines[token], width, 0.0F);
  }

  op::Attention a;
  const std::int32_t* offsets;
  TokenLines q, k, v, y, statistics;
  HeadProducts products;
  Scratch scratch;
};

void attend_head(const BoundAttention& b, const StepParams& params, int part, Index row,
                 Index head) {
  const Index size = b.a.head_size;
  const Index key_head = head / (b.a.heads / b.a.key_heads);
  const auto [keys, values] = b.keys_of(part, row, key_head);
  float* scores = b.scratch.work(part);
  float* packed = b.scratch.sums(part);
  for (Index first = 0; first < b.length(row); first += b.block_size(row)) {
    const ScoreBlock block = b.block_at(params, row, head, first);
    const Index token = b.offsets[row] + first;
    const TokenLines y = b.y.from(token, head * size);
    std::array<float, kQueryBlock> factors;
    std::array<float, kQueryBlock> log_sums;
    b.products.pack(block, b.q.from(token, head * size), b.a.tokens - token, packed);
    b.prefetch_next(b.q, row, head, b.a.heads);
    b.products.score(block, keys, packed, scores);
    b.prefetch_next(b.k, row, key_head, b.a.key_heads);
    softmax(block, scores, factors.data(), log_sums.data());
    b.prefetch_next(b.v, row, key_head, b.a.key_heads);
    b.products.sum_over_keys(block, scores, values, y);
    const auto finish = [=, by = factors.data()](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const float factor = by[i];
#pragma omp simd
        for (Index c = 0; c < size; ++c) y[i][c] *= factor;
      }
    };
    vectorized(finish, 0, block.queries);
    if (b.statistics.data == nullptr) continue;
    for (Index i = 0; i < block.queries; ++i) b.statistics[token + i][head] = log_sums[i];
  }
}

struct AttentionGradients {
  TokenLines dy, dq, dk, dv;
};

/// The gradients that pass through one block of queries. `dk` and `dv` start at their row and head.
void attend_block_backward(const BoundAttention& b, const AttentionGradients& g, int part,
                           ScoreBlock block, const std::array<TokenLines, 2>& keys_and_values,
                           bool accumulate) {
  const auto [keys, values] = keys_and_values;
  const Index size = b.a.head_size;
  const Index token = b.offsets[block.row] + block.first_query;
  const Index column = block.head * size;
  const Index key_head = block.head / (b.a.heads / b.a.key_heads);
  float* scores = b.scratch.work(part);
  float* gradients = scores + b.scratch.layout().work / 2;
  float* packed_q = b.scratch.sums(part);
  float* packed_dy = packed_q + b.scratch.layout().sums / 2;
  const auto prepare = [&](TokenLines lines, float* packed) {
    b.products.pack(block, lines.from(token, column), b.a.tokens - token, packed);
    return b.products.compact(lines.from(token, column), block.queries, b.length(block.row),
                              packed + kQueryBlock * size);
  };
  const TokenLines q = prepare(b.q, packed_q);
  const TokenLines dy = prepare(g.dy, packed_dy);

  std::array<float, kQueryBlock> log_sums{};
  std::array<float, kQueryBlock> deltas{};
  for (Index i = 0; i < block.queries; ++i) log_sums[i] = b.statistics[token + i][block.head];
  const auto sum_up = [=, y = b.y.from(token, column), to = deltas.data()](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      float sum = 0;
#pragma omp simd reduction(+ : sum)
      for (Index c = 0; c < size; ++c) sum += dy[i][c] * y[i][c];
      to[i] = sum;
    }
  };
  vectorized(sum_up, 0, block.queries);

  for (const Index seen = block.keys; block.first_key < seen; block.first_key += kKeyBlock) {
    block.keys = std::min(kKeyBlock, seen - block.first_key);
    b.products.score(block, keys, packed_q, scores);
    b.prefetch_next(b.q, block.row, block.head, b.a.heads);
    b.products.score(block, values, packed_dy, gradients);
    b.prefetch_next(g.dy, block.row, block.head, b.a.heads);
    softmax_backward(block, log_sums.data(), deltas.data(), scores, gradients);
    b.prefetch_next(b.y, block.row, block.head, b.a.heads);
    b.products.sum_over_queries(block, scores, dy, g.dv, accumulate);
    b.prefetch_next(b.k, block.row, key_head, b.a.key_heads);
    b.products.sum_over_queries(block, gradients, q, g.dk, accumulate);
    b.prefetch_next(b.v, block.row, key_head, b.a.key_heads);
    b.products.sum_over_keys(block, gradients, keys, g.dq.from(token, column));
  }
}

/// One thread does all the heads that add to a key head's gradients, in a fixed order.
void attend_key_head_backward(const BoundAttention& b, AttentionGradients g,
                              const StepParams& params, int part, Index row, Index key_head) {
  const auto keys_and_values = b.keys_of(part, row, key_head);
  g.dk = g.dk.from(b.offsets[row], key_head * b.a.head_size);
  g.dv = g.dv.from(b.offsets[row], key_head * b.a.head_size);
  const Index group = b.a.heads / b.a.key_heads;
  bool accumulate = false;
  for (Index head = key_head * group; head < (key_head + 1) * group; ++head) {
    // The last block comes first: it sees every key, and so starts all of their sums.
    for (Index block = divide_up(b.length(row), b.block_size(row)); block-- > 0;
         accumulate = true) {
      attend_block_backward(b, g, part, b.block_at(params, row, head, block * b.block_size(row)),
                            keys_and_values, accumulate);
    }
  }
}

}  // namespace

Task make_task(const op::Attend& o, const Binding& binding) {
  return [b = BoundAttention(o, binding)](const Batch& batch) {
    b.for_each_head(b.a.heads, [&](int part, Index row, Index head) {
      attend_head(b, batch.params, part, row, head);
    });
    b.clear_padding(b.y, b.y.stride);
    if (b.statistics.data != nullptr) b.clear_padding(b.statistics, b.a.heads);
  };
}

Task make_task(const op::AttendBackward& o, const Binding& binding) {
  const AttentionGradients g{.dy = {binding.at(o.dy), o.attention.heads * o.attention.head_size},
                             .dq = lines_of(o.dq, binding),
                             .dk = lines_of(o.dk, binding),
                             .dv = lines_of(o.dv, binding)};
  return [b = BoundAttention(o, binding), g](const Batch& batch) {
    b.for_each_head(b.a.key_heads, [&](int part, Index row, Index key_head) {
      attend_key_head_backward(b, g, batch.params, part, row, key_head);
    });
    b.clear_padding(g.dq, b.a.heads * b.a.head_size);
    b.clear_padding(g.dk, b.a.key_heads * b.a.head_size);
    b.clear_padding(g.dv, b.a.key_heads * b.a.head_size);
  };
}

}  // namespace gpurun::cpu
