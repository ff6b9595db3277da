#include <vector>

#include "common/core/error.h"
#include "trainer/backend/arithmetic/activations.h"
#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/one_hot.h"
#include "trainer/backend/cpu/onednn.h"
#include "trainer/backend/cpu/patches.h"
#include "trainer/backend/cpu/rounded_matmul.h"
#include "trainer/backend/cpu/scratch.h"
#include "trainer/backend/cpu/single_row.h"
#include "trainer/backend/cpu/tasks.h"
#include "trainer/backend/cpu/widen.h"

namespace gpurun::cpu {
namespace {

/// Judges by 16 cache lines from all over the values, of which there must be so many.
bool has_many_zeros(const float* values, Index count) {
  constexpr Index kLines = 16;
  // Where more are not zero, the dense product is faster.
  constexpr Index kMostPercent = 75;
  const Index step = (count / kWidest / kLines - 1) | 1;  // Odd, so as to meet other columns.
  Index nonzero = 0;
  for (Index line = 0; line < kLines; ++line) {
    const float* first = values + line * step * kWidest;
    nonzero += std::count_if(first, first + kWidest, [](float value) { return value != 0; });
  }
  return nonzero * 100 <= kMostPercent * kLines * kWidest;
}

constexpr Index kSwappedColumns = 48;

/// For a few rows, to pack the weights takes nearly as long as to multiply by them, so the rows are
/// packed in their place. They and a band of the result must fit where the weights would have gone.
bool swaps(const op::Matmul& o, const Layout& layout) {
  return o.transpose_b && !o.accumulate && o.m <= 32 && o.n * o.k >= 1 << 16 &&
         (o.k + kSwappedColumns) * whole_vectors(o.m) <= layout.work;
}

/// Each part packs blocks of its columns of `b`, and takes its rows of `a` past them.
class Matmul {
 public:
  Matmul(const op::Matmul& o, const Binding& binding, const Scratch& scratch)
      : o_(o),
        kernels_(binding.kernels),
        scratch_(scratch),
        a_(binding.at(o.a)),
        b_(binding.program[o.b].dtype == DType::f32 ? binding.at(o.b) : nullptr),
        narrow_b_(b_ == nullptr ? binding.at<std::uint16_t>(o.b) : nullptr),
        bias_(binding.at(o.bias)),
        c_(binding.at(o.c)),
        a_row_(o.transpose_a ? 1 : o.k),
        a_step_(o.transpose_a ? o.m : 1),
        rounds_(b_ != nullptr && rounds_operands(o) && multiplies_bf16()),
        swaps_(b_ != nullptr && swaps(o, scratch.layout())),
        depth_(
            multiples(swaps_ ? o.k : std::min(o.k, kDepthBlock), evicts_itself(o) ? 1 : a_step_)) {}

  void operator()(const Batch& /*batch*/) const {
    // The values may choose only between products that round alike.
    const bool sparse = !rounds_ && !swaps_ && scratch_.layout().method != Method::library &&
                        may_skip_zeros(o_) && has_many_zeros(a_, o_.m * o_.k);
    const ProductKernels& kernels = sparse ? kernels_.sparse : kernels_.dense;
    const bool turns_a = o_.transpose_a && (sparse || evicts_itself(o_));
    if (scratch_.layout().method == Method::by_terms) {
      multiply_by_terms(kernels, turns_a);
      return;
    }
    for_each_part(scratch_.layout().parts(), [&](int part) {
      const Share share = scratch_.share(part, o_.m, o_.n);
      if (share.first_row == share.end_row || share.filters == 0) return;
      if (rounds_) {
        multiply_rounded(share, {0, o_.k, c_, o_.accumulate}, part);
        return;
      }
      if (scratch_.layout().method == Method::library) {
        multiply_by_library(share);
        return;
      }
      if (swaps_) {
        multiply_swapped(share, part);
        return;
      }
      const Index end = share.first_filter + share.filters;
      // Few rows stay in the cache, so each panel can be used as soon as it is packed.
      const bool by_panel = o_.transpose_b && share.end_row - share.first_row <= kFewRows;
      const Index block = by_panel ? kernels.panel : kColumnBlock;
      for (Index column = share.first_filter; column < end; column += block) {
        multiply(kernels, turns_a,
                 {share.first_row, share.end_row, column, std::min(block, end - column)},
                 {0, o_.k, c_, o_.accumulate}, part);
      }
    });
  }

 private:
  static constexpr Index kFewRows = 128;

  void multiply_by_terms(const ProductKernels& kernels, bool turns_a) const {
    const int parts = scratch_.layout().parts();
    for_each_part(parts, [&](int part) {
      const Summation own{o_.k * part / parts, o_.k * (part + 1) / parts, scratch_.sums(part),
                          false};
      if (rounds_) {
        multiply_rounded({0, o_.m, 0, o_.n}, own, part);
        return;
      }
      for (Index column = 0; column < o_.n; column += kColumnBlock)
        multiply(kernels, turns_a, {0, o_.m, column, std::min(kColumnBlock, o_.n - column)}, own,
                 part);
    });
    parallel_for(o_.m * o_.n, parts, [this, parts, c = c_](Index begin, Index end) {
      for (int part = 0; part < parts; ++part) {
        const float* const own = scratch_.sums(part);
        if (part == 0 && !o_.accumulate) {
          std::copy(own + begin, own + end, c + begin);
          continue;
        }
#pragma omp simd
        for (Index i = begin; i < end; ++i) c[i] += own[i];
      }
    });
  }

  void multiply_rounded(const Share& share, const Summation& sum, int part) const {
    const RoundedMatmul rounded{o_, a_, b_, scratch_.input(part), scratch_.work(part)};
    rounded.multiply(share, sum, [this](const Share& block) { add_bias_and_relu(block); });
  }

  void multiply_by_library(const Share& share) const {
    library_multiply(o_, share, a_, b_, c_);
    add_bias_and_relu(share);
  }

  /// The result's transpose is b times the transpose of a.
  void multiply_swapped(const Share& share, int part) const {
    const Index rows = share.end_row - share.first_row;
    const Index line = whole_vectors(rows);
    float* const packed = scratch_.work(part);
    float* const turned = packed + o_.k * line;
    kernels_.dense.pack_transposed(a_ + share.first_row * o_.k, o_.k, o_.k, rows, packed);
    const Index end = share.first_filter + share.filters;
    for (Index column = share.first_filter; column < end; column += kSwappedColumns) {
      const Index columns = std::min(kSwappedColumns, end - column);
      kernels_.dense.multiply({.m = columns,
                               .n = round_up(rows, kernels_.lanes),
                               .k = o_.k,
                               .a = b_ + column * o_.k,
                               .a_rows = {.stride = o_.k},
                               .a_depth = depth_.data(),
                               .b = packed,
                               .c = turned,
                               .c_rows = {.stride = line}});
      kernels_.transpose(turned, line, columns, rows, c_ + share.first_row * o_.n + column, o_.n);
    }
    add_bias_and_relu(share);
  }

  void add_bias_and_relu(const Share& share) const {
    if (bias_ == nullptr && !o_.relu) return;
    const auto finish = [=, n = o_.n, relu = o_.relu, bias = bias_, c = c_](Index begin,
                                                                            Index end) {
      for (Index row = begin; row < end; ++row) {
#pragma omp simd
        for (Index j = share.first_filter; j < share.first_filter + share.filters; ++j) {
          const float sum = c[row * n + j] + (bias != nullptr ? bias[j] : 0.0F);
          c[row * n + j] = relu ? math::activate(Activation::relu, sum) : sum;
        }
      }
    };
    vectorized(finish, share.first_row, share.end_row);
  }

  void widen(const std::uint16_t* b, Index lines, Index terms, float* wide) const {
    const auto copy = [=, k = o_.k](Index begin, Index end) {
      for (Index line = begin; line < end; ++line) {
#pragma omp simd
        for (Index i = 0; i < terms; ++i) wide[line * terms + i] = widened(b[line * k + i]);
      }
    };
    vectorized(copy, 0, lines);
  }

  void multiply(const ProductKernels& kernels, bool turns_a, const Share& share,
                const Summation& sum, int part) const {
    const Index column = share.first_filter;
    const Index columns = share.filters;
    float* const packed = scratch_.work(part);
    const Index block = divide_up(sum.end - sum.begin, divide_up(sum.end - sum.begin, kDepthBlock));
    for (Index done = sum.begin; done < sum.end; done += block) {
      const Index terms = std::min(block, sum.end - done);
      if (narrow_b_ != nullptr) {
        widen(narrow_b_ + column * o_.k + done, columns, terms, scratch_.input(part));
        kernels.pack_transposed(scratch_.input(part), terms, terms, columns, packed);
      } else if (o_.transpose_b) {
        kernels.pack_transposed(b_ + column * o_.k + done, o_.k, terms, columns, packed);
      } else {
        kernels.pack(b_ + done * o_.n + column, o_.n, terms, columns, packed);
      }
      const Index band = turns_a ? kTurnedRows : share.end_row - share.first_row;
      for (Index row = share.first_row; row < share.end_row; row += band) {
        Product product{.m = std::min(band, share.end_row - row),
                        .n = columns,
                        .k = terms,
                        .a = a_ + row * a_row_ + done * a_step_,
                        .a_rows = {.stride = a_row_},
                        .a_depth = depth_.data(),
                        .b = packed,
                        .c = sum.c + row * o_.n + column,
                        .c_rows = {.stride = o_.n},
                        .bias = done == 0 && bias_ != nullptr ? bias_ + column : nullptr,
                        .relu = o_.relu && done + terms == o_.k,
                        .accumulate = sum.accumulate || done > sum.begin};
        if (turns_a) {
          product.a_rows.stride = point_stride(terms);
          kernels_.transpose(product.a, a_step_, terms, product.m, scratch_.input(part),
                             product.a_rows.stride);
          product.a = scratch_.input(part);
        }
        kernels.multiply(product);
      }
    }
  }

  op::Matmul o_;
  const Kernels& kernels_;
  Scratch scratch_;
  const float* a_;
  const float* b_;
  const std::uint16_t* narrow_b_;  ///< In its place, if it is bfloat16.
  const float* bias_;
  float* c_;
  Index a_row_, a_step_;
  bool rounds_, swaps_;
  std::vector<Index> depth_;
};

}  // namespace

Task make_task(const op::Matmul& o, const Binding& binding) {
  ensure(o.transpose_b || binding.program[o.b].dtype == DType::f32,
         "only a transposed operand is bfloat16 on the CPU");
  const Scratch scratch(binding.workspace, layout_of(binding.program, o, binding.threads));
  if (scratch.layout().method == Method::sparse) return one_hot_task(o, binding, scratch);
  if (is_single_row(o)) return single_row_task(o, binding);
  return Matmul(o, binding, scratch);
}

}  // namespace gpurun::cpu
