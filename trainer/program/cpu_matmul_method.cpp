// The part of `cpu_method.h` that is about matmuls.
#include <algorithm>
#include <limits>

#include "trainer/program/cpu_method.h"

namespace gpurun::cpu {
namespace {

constexpr Index kLeastSkippingColumns = 64;

/// Whether `x` is a batch of `width` inputs of which at most a third can be other than zero.
bool mostly_zeros(const Program& program, TensorId x, Index width) {
  return std::ranges::any_of(program.operations, [&](const Operation& operation) {
    const auto* load = std::get_if<op::LoadBatch>(&operation);
    return load != nullptr && load->x == x && load->format.width == width &&
           3 * (load->format.values + load->format.slots) <= width;
  });
}

/// A thread has its own rows of the batch in its cache. To fetch the others' may cost more than to
/// add up a whole weight gradient from each thread.
bool suits_division_by_terms(const op::Matmul& o, int threads) {
  constexpr Index kLeastTerms = 64;
  return o.transpose_a && !o.bias && !o.relu && threads > 1 && o.k >= threads * kLeastTerms &&
         o.m * o.n * threads <= o.k * (o.m + o.n) && o.m * o.n <= kSumsFloats;
}

void make_room_to_round(const op::Matmul& o, Layout& layout) {
  const Index rows = std::min(whole_vectors(o.m), kRoundedRows);
  const Index columns = std::min(whole_vectors(o.n), kRoundedColumns);
  const Index terms = std::min(whole_vectors(o.k), kRoundedTerms);
  layout.input = std::max(layout.input, rows * terms / 2);
  layout.work = std::max(layout.work, terms * columns / 2);
}

}  // namespace

bool evicts_itself(const op::Matmul& o) {
  return o.transpose_a && o.m % 256 == 0 && o.n >= kColumnBlock / 2;
}

bool may_skip_zeros(const op::Matmul& o) {
  return o.m >= 16 && o.k >= 16 && o.n >= kLeastSkippingColumns;
}

bool rounds_operands(const op::Matmul& o) {
  return o.may_round && std::min({o.m, o.n, o.k}) >= 48 && o.m * o.n * o.k >= 1 << 22;
}

Layout layout_of(const Program& program, const op::Matmul& o, int threads) {
  const bool narrow = o.b && program[o.b].dtype == DType::bf16;
  // For few inputs and many units, the product that skips any zeros is faster.
  const bool lists_pay = o.k > kDepthBlock || o.n < kLeastSkippingColumns;
  if (lists_pay && !narrow && o.transpose_b && !o.accumulate &&
      o.k * whole_vectors(o.n) <= kMostListed && mostly_zeros(program, o.a, o.k)) {
    return {.method = Method::sparse,
            .groups = at_most(threads, o.m),
            .shared = o.k * whole_vectors(o.n),
            .work = whole_vectors(2 * o.k),
            .sums = whole_vectors(o.n)};
  }
  if (o.transpose_a && !o.bias && !o.relu && o.k * o.m <= kMostListed &&
      mostly_zeros(program, o.b, o.n)) {
    const int groups = suits_division_by_terms(o, threads) ? threads : 1;
    const int splits = at_most(threads / groups, o.m / (4 * kWidest));
    return {.method = Method::sparse,
            .groups = groups,
            .splits = splits,
            .input = kWidest * point_stride(o.k),
            .work = whole_vectors(2 * o.k),
            .sums = o.n * split_width(o.m, splits)};
  }
  // What a thread pays for each of its rows and columns, beside their products. Columns are packed,
  // but a weight gradient is best divided by rows, as its weights are everywhere else.
  const Index row_cost = o.transpose_a ? 16 : 4;
  const Index column_cost = o.transpose_b || (o.transpose_a && o.k > kDepthBlock) ? 8 : 4;
  constexpr Index kWorthThreads = 1 << 16;
  Layout layout{.work = std::min(o.k, kDepthBlock) * std::min(whole_vectors(o.n), kColumnBlock)};
  if (narrow) layout.input = layout.work;  // For a block that is widened.
  if (evicts_itself(o) || (o.transpose_a && may_skip_zeros(o)))
    layout.input = kTurnedRows * point_stride(std::min(o.k, kDepthBlock));
  if (o.m * whole_vectors(o.n) * o.k < kWorthThreads) return layout;
  // oneDNN packs both operands, which pays once each is used many times over.
  if (!narrow && std::min(o.m, o.n) >= 512 && o.k >= 128 && o.m * o.n * o.k >= Index{1} << 28) {
    layout.method = Method::library;
  }
  Index least = std::numeric_limits<Index>::max();
  for (int splits = 1; splits <= threads; ++splits) {
    if (threads % splits != 0) continue;
    const Index rows = divide_up(o.m, threads / splits);
    const Index columns = split_width(o.n, splits);
    const Index cost = rows * columns + rows * row_cost + columns * column_cost;
    if (cost >= least) continue;
    least = cost;
    layout.groups = threads / splits;
    layout.splits = splits;
  }
  if (layout.method == Method::direct && suits_division_by_terms(o, threads)) {
    layout.method = Method::by_terms;
    layout.groups = threads;
    layout.splits = 1;
    layout.sums = whole_vectors(o.m * o.n);
  }
  if (rounds_operands(o)) make_room_to_round(o, layout);
  return layout;
}

}  // namespace gpurun::cpu
