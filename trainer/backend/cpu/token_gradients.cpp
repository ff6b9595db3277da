#include "trainer/backend/cpu/token_gradients.h"

#include <optional>

#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/patches.h"
#include "trainer/backend/cpu/pooled_gradient.h"
#include "trainer/backend/cpu/scratch.h"

namespace gpurun::cpu {
namespace {

/// One part's gradient of the table [taps, vocabulary, line].
struct TableGradient {
  /// Adds a cell's gradient, which fills a line.
  void add(Index row, Index cell, const float* __restrict values) const {
    const Index start = cell * slide.stride - slide.pad;
    const CellRange covered = covered_by(slide, cell);
    for (Index at = covered.begin; at < covered.end; ++at) {
      float* const to = sums + ((at - start) * vocabulary + ids[row * slide.input + at]) * line;
      for (Index first = 0; first < line; first += kWidest) {
#pragma omp simd
        for (Index i = 0; i < kWidest; ++i) to[first + i] += values[first + i];
      }
    }
  }

  void add_row(Index row, const PooledGradient& dy, float* selected) const {
    const WindowAxis& pool = dy.pool.width;
    const Index filters = dy.pool.channels;
    for (Index pooled = 0; pooled < pool.output; ++pooled) {
      const float* const values = dy.values(row) + pooled * filters;
      const std::int32_t* const taps = dy.taps(row) + pooled * filters;
      if (all_zero(values, filters)) continue;
      const CellRange covered = covered_by(pool, pooled);
      for (Index cell = covered.begin; cell < covered.end; ++cell) {
        select_tap(values, taps, filters,
                   static_cast<std::int32_t>(cell - covered.begin + covered.padding), selected);
        add(row, cell, selected);
      }
    }
  }

  WindowAxis slide;
  Index vocabulary, line;
  const std::int32_t* ids;
  float* sums;
};

class TokenGradients {
 public:
  TokenGradients(const op::ConvolveWeightGradient& o, const op::ConvolveBackward& back,
                 const op::EmbedBackward& last, const Binding& binding)
      : o_(o),
        last_(last),
        kernels_(&binding.kernels.dense),
        scratch_(binding.workspace, layout_of(binding.program, o, binding.threads)),
        line_(whole_vectors(o.filters)),
        ids_(binding.at<std::int32_t>(last.ids)),
        dy_(binding.at(o.dy)),
        embeddings_(binding.at(small_embedding(binding.program, o)->table)),
        weights_(binding.at(back.weights)),
        dweights_(binding.at(o.dweights)),
        dembeddings_(binding.at(last.dtable)),
        by_token_(multiples(last.vocabulary, line_)),
        by_filter_(multiples(o.filters, 1)) {
    if (const op::PoolBackward* unpool = sparse_pool_of(binding.program, o.dy))
      pooled_.emplace(*unpool, binding);
  }

  void operator()(const Batch& /*batch*/) const {
    for_each_part(scratch_.layout().groups, [&](int part) { add_up_rows(part); });
    scratch_.add_up_groups();
    const Index size = last_.size;
    const Index taps = o_.window.taps();
    const int threads = threads_for(scratch_.layout().sums);
    kernels_->pack(embeddings_, size, last_.vocabulary, size, scratch_.shared());
    for_each_slice(threads, taps, 1, [&](int /*part*/, Index tap, Index /*count*/) {
      find_weight_gradient(tap);
      kernels_->pack(weights_ + tap * size, taps * size, o_.filters, size, packed_weights(tap));
    });
    for_each_slice(threads, last_.vocabulary, Index{4} * kTileRows,
                   [&](int /*part*/, Index first, Index count) { find_embeddings(first, count); });
  }

 private:
  [[nodiscard]] const float* table(Index tap) const {
    return scratch_.sums(0) + tap * last_.vocabulary * line_;
  }
  [[nodiscard]] float* packed_weights(Index tap) const {
    return scratch_.shared() + (last_.vocabulary + tap * o_.filters) * whole_vectors(last_.size);
  }

  void add_up_rows(int part) const {
    const TableGradient gradient{o_.window.width, last_.vocabulary, line_, ids_,
                                 scratch_.sums(part)};
    float* const values = scratch_.work(part);
    std::fill_n(gradient.sums, scratch_.layout().sums, 0.0F);
    std::fill_n(values, line_, 0.0F);
    const auto add_rows = [=, pooled = pooled_, dy = dy_, filters = o_.filters](Index begin,
                                                                                Index end) {
      for (Index row = begin; row < end; ++row) {
        if (pooled) {
          gradient.add_row(row, *pooled, values);
          continue;
        }
        for (Index cell = 0; cell < gradient.slide.output; ++cell) {
          std::copy_n(dy + (row * gradient.slide.output + cell) * filters, filters, values);
          gradient.add(row, cell, values);
        }
      }
    };
    const Share share = scratch_.share(part, o_.window.rows, o_.filters);
    vectorized(add_rows, share.first_row, share.end_row);
  }

  void find_weight_gradient(Index tap) const {
    kernels_->multiply({.m = o_.filters,
                        .n = last_.size,
                        .k = last_.vocabulary,
                        .a = table(tap),
                        .a_rows = {.stride = 1},
                        .a_depth = by_token_.data(),
                        .b = scratch_.shared(),
                        .c = dweights_ + tap * last_.size,
                        .c_rows = {.stride = o_.window.taps() * last_.size},
                        .accumulate = o_.accumulate});
  }

  /// The gradients of so many tokens' embeddings.
  void find_embeddings(Index first, Index count) const {
    for (Index tap = 0; tap < o_.window.taps(); ++tap) {
      kernels_->multiply({.m = count,
                          .n = last_.size,
                          .k = o_.filters,
                          .a = table(tap) + first * line_,
                          .a_rows = {.stride = line_},
                          .a_depth = by_filter_.data(),
                          .b = packed_weights(tap),
                          .c = dembeddings_ + first * last_.size,
                          .c_rows = {.stride = last_.size},
                          .accumulate = last_.accumulate || tap > 0});
    }
  }

  op::ConvolveWeightGradient o_;
  op::EmbedBackward last_;
  const ProductKernels* kernels_;
  Scratch scratch_;
  Index line_;
  const std::int32_t* ids_;
  std::optional<PooledGradient> pooled_;  ///< In place of `dy_`.
  const float *dy_, *embeddings_, *weights_;
  float *dweights_, *dembeddings_;
  std::vector<Index> by_token_, by_filter_;
};

}  // namespace

Task token_gradients_task(const op::ConvolveWeightGradient& o, const op::ConvolveBackward& back,
                          const op::EmbedBackward& last, const Binding& binding) {
  return TokenGradients(o, back, last, binding);
}

}  // namespace gpurun::cpu
