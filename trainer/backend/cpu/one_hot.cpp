#include "trainer/backend/cpu/one_hot.h"

#include "trainer/backend/arithmetic/activations.h"
#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/patches.h"

namespace gpurun::cpu {
namespace {

/// Gives `sum` a term, in `room`, for each of `count` factors that is not zero. What they multiply
/// is `stride` apart.
void list_terms(const Kernels& kernels, const float* factors, Index count, Index stride,
                float* room, WeightedSum& sum) {
  auto* const terms = reinterpret_cast<Term*>(room);
  sum.begin = terms;
  sum.end = kernels.list_terms(factors, count, stride, terms);
}

/// Each row adds up the weights of the inputs that it has.
Task forward(const op::Matmul& o, const Binding& binding, const Scratch& scratch) {
  const Kernels& kernels = binding.kernels;
  return [=, &kernels, pieces = multiples(divide_up(o.n, kernels.lanes), kernels.lanes),
          x = binding.at(o.a), weights = binding.at(o.b), bias = binding.at(o.bias),
          y = binding.at(o.c)](const Batch&) {
    const Index line = whole_vectors(o.n);
    parallel_for(o.k, o.n, [&](Index begin, Index end) {
      kernels.transpose(weights + begin, o.k, o.n, end - begin, scratch.shared() + begin * line,
                        line);
    });
    for_each_part(scratch.layout().parts(), [&](int part) {
      WeightedSum sum{.pieces = std::ssize(pieces),
                      .source = scratch.shared(),
                      .source_pieces = pieces.data(),
                      .target = scratch.sums(part),
                      .target_pieces = pieces.data()};
      const auto rows = [&](Index begin, Index end) {
        float* const totals = sum.target;
        for (Index row = begin; row < end; ++row) {
          std::fill_n(totals, line, 0.0F);
          if (bias != nullptr) std::copy_n(bias, o.n, totals);
          list_terms(kernels, x + row * o.k, o.k, line, scratch.work(part), sum);
          kernels.add_weighted(sum);
          std::transform(totals, totals + o.n, y + row * o.n, [relu = o.relu](float total) {
            return relu ? math::activate(Activation::relu, total) : total;
          });
        }
      };
      const Share share = scratch.share(part, o.m, o.n);
      vectorized(rows, share.first_row, share.end_row);
    });
  };
}

/// Each input adds up the gradients of the rows that have it. The parts divide the rows or the
/// units.
Task weight_gradient(const op::Matmul& o, const Binding& binding, const Scratch& scratch) {
  const Kernels& kernels = binding.kernels;
  const Index line = split_width(o.m, scratch.layout().splits);
  return [=, &kernels, pieces = multiples(line / kernels.lanes, kernels.lanes),
          dy = binding.at(o.a), x = binding.at(o.b), dweights = binding.at(o.c)](const Batch&) {
    const Layout& layout = scratch.layout();
    // The sums of so many units from `first` on are in those of split `split`.
    const auto store = [&](int split, Index first, Index units) {
      kernels.transpose(scratch.sums(split) + first % line, line, o.n, units,
                        dweights + first * o.n, o.n);
    };
    for_each_part(layout.parts(), [&](int part) {
      const Share share = scratch.share(part, o.k, o.m);
      const Index rows = share.end_row - share.first_row;
      float* const sums = scratch.sums(part);
      std::fill_n(sums, o.n * line, 0.0F);
      if (o.accumulate && share.first_row == 0)
        kernels.transpose(dweights + share.first_filter * o.n, o.n, share.filters, o.n, sums, line);
      WeightedSum sum{.pieces = divide_up(share.filters, kernels.lanes),
                      .source = dy + share.first_row * o.m + share.first_filter,
                      .source_pieces = pieces.data(),
                      .target_pieces = pieces.data()};
      for (Index input = 0; input < o.n; ++input) {
        if (input % kWidest == 0) {
          kernels.transpose(x + share.first_row * o.n + input, o.n, rows,
                            std::min(kWidest, o.n - input), scratch.input(part),
                            point_stride(rows));
        }
        list_terms(kernels, scratch.input(part) + input % kWidest * point_stride(rows), rows, o.m,
                   scratch.work(part), sum);
        sum.target = sums + input * line;
        kernels.add_weighted(sum);
      }
      if (layout.groups == 1) store(part, share.first_filter, share.filters);
    });
    if (layout.groups == 1) return;
    parallel_for(divide_up(o.m, kWidest), kWidest * o.n * layout.groups,
                 [&](Index begin, Index end) {
                   const Index first = begin * kWidest;
                   const Index units = std::min(end * kWidest, o.m) - first;
                   for (int part = 1; part < layout.groups; ++part) {
                     for (Index at = first; at < o.n * line; at += line) {
                       float* const total = scratch.sums(0) + at;
                       const float* const own = scratch.sums(part) + at;
#pragma omp simd
                       for (Index i = 0; i < units; ++i) total[i] += own[i];
                     }
                   }
                   store(0, first, units);
                 });
  };
}

}  // namespace

Task one_hot_task(const op::Matmul& o, const Binding& binding, const Scratch& scratch) {
  return o.transpose_a ? weight_gradient(o, binding, scratch) : forward(o, binding, scratch);
}

}  // namespace gpurun::cpu
