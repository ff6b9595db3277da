#include <vector>

#include "trainer/backend/arithmetic/activations.h"
#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/one_hot.h"
#include "trainer/backend/cpu/onednn.h"
#include "trainer/backend/cpu/patches.h"
#include "trainer/backend/cpu/scratch.h"
#include "trainer/backend/cpu/single_row.h"
#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {
namespace {

/// Each part packs blocks of its columns of `b`, and takes its rows of `a` past them.
class Matmul {
 public:
  Matmul(const op::Matmul& o, const Binding& binding, const Scratch& scratch)
      : o_(o),
        kernels_(binding.kernels),
        scratch_(scratch),
        a_(binding.at(o.a)),
        b_(binding.at(o.b)),
        bias_(binding.at(o.bias)),
        c_(binding.at(o.c)),
        a_row_(o.transpose_a ? 1 : o.k),
        a_step_(o.transpose_a ? o.m : 1),
        depth_(multiples(std::min(o.k, kDepthBlock), turns_a() ? 1 : a_step_)) {}

  void operator()(const Batch& /*batch*/) const {
    for_each_part(scratch_.layout().parts(), [this](int part) {
      const Share share = scratch_.share(part, o_.m, o_.n);
      if (share.first_row == share.end_row || share.filters == 0) return;
      if (scratch_.layout().method == Method::library) {
        multiply_by_library(share);
        return;
      }
      const Index end = share.first_filter + share.filters;
      // Few rows stay in the cache, so each panel can be used as soon as it is packed.
      const bool by_panel = o_.transpose_b && share.end_row - share.first_row <= kFewRows;
      const Index block = by_panel ? kernels_.panel : kColumnBlock;
      for (Index column = share.first_filter; column < end; column += block) {
        multiply(share, column, std::min(block, end - column), part);
      }
    });
  }

 private:
  static constexpr Index kFewRows = 128;

  [[nodiscard]] bool turns_a() const { return scratch_.layout().input > 0; }

  void multiply_by_library(const Share& share) const {
    library_multiply(o_, share, a_, b_, c_);
    if (bias_ == nullptr && !o_.relu) return;
    const auto finish = [=, o = o_, bias = bias_, c = c_](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        for (Index j = share.first_filter; j < share.first_filter + share.filters; ++j) {
          const float sum = c[row * o.n + j] + (bias != nullptr ? bias[j] : 0.0F);
          c[row * o.n + j] = o.relu ? math::activate(Activation::relu, sum) : sum;
        }
      }
    };
    vectorized(finish, share.first_row, share.end_row);
  }

  void multiply(const Share& share, Index column, Index columns, int part) const {
    float* const packed = scratch_.work(part);
    const Index block = divide_up(o_.k, divide_up(o_.k, kDepthBlock));
    for (Index done = 0; done < o_.k; done += block) {
      const Index terms = std::min(block, o_.k - done);
      if (o_.transpose_b) {
        kernels_.pack_transposed(b_ + column * o_.k + done, o_.k, terms, columns, packed);
      } else {
        kernels_.pack(b_ + done * o_.n + column, o_.n, terms, columns, packed);
      }
      const Index band = turns_a() ? kTurnedRows : share.end_row - share.first_row;
      for (Index row = share.first_row; row < share.end_row; row += band) {
        Product product{.m = std::min(band, share.end_row - row),
                        .n = columns,
                        .k = terms,
                        .a = a_ + row * a_row_ + done * a_step_,
                        .a_rows = {.stride = a_row_},
                        .a_depth = depth_.data(),
                        .b = packed,
                        .c = c_ + row * o_.n + column,
                        .c_rows = {.stride = o_.n},
                        .bias = done == 0 && bias_ != nullptr ? bias_ + column : nullptr,
                        .relu = o_.relu && done + terms == o_.k,
                        .accumulate = o_.accumulate || done > 0};
        if (turns_a()) {
          product.a_rows.stride = point_stride(terms);
          kernels_.transpose(product.a, a_step_, terms, product.m, scratch_.input(part),
                             product.a_rows.stride);
          product.a = scratch_.input(part);
        }
        kernels_.multiply(product);
      }
    }
  }

  op::Matmul o_;
  const Kernels& kernels_;
  Scratch scratch_;
  const float* a_;
  const float* b_;
  const float* bias_;
  float* c_;
  Index a_row_, a_step_;
  std::vector<Index> depth_;
};

}  // namespace

Task make_task(const op::Matmul& o, const Binding& binding) {
  const Scratch scratch(binding.workspace, layout_of(binding.program, o, binding.threads));
  if (scratch.layout().method == Method::sparse) return one_hot_task(o, binding, scratch);
  if (is_single_row(o)) return single_row_task(o, binding);
  return Matmul(o, binding, scratch);
}

}  // namespace gpurun::cpu
