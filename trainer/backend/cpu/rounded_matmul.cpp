#include "trainer/backend/cpu/rounded_matmul.h"

#include <omp.h>

#include <array>
#include <new>
#include <oneapi/dnnl/dnnl.hpp>

#include "common/core/error.h"
#include "trainer/backend/arithmetic/bfloat16.h"
#include "trainer/backend/cpu/loops.h"

namespace gpurun::cpu {
namespace {

using Description = dnnl::memory::desc;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

/// In the fewest even spans of at most `most`, which is whole vectors.
template <typename Body>
void for_each_span(Index begin, Index end, Index most, const Body& body) {
  const Index size = whole_vectors(divide_up(end - begin, divide_up(end - begin, most)));
  for (Index first = begin; first < end; first += size)
    body(Span{first, std::min(size, end - first)});
}

/// Rounds a block of a matrix [all_rows, all_columns], or of its stored transpose, into `room`.
dnnl::memory round_block(const float* matrix, Index all_rows, Index all_columns, bool transposed,
                         Span rows, Span columns, float* room) {
  const Span lines = transposed ? columns : rows;
  const Span values = transposed ? rows : columns;
  const Index stride = transposed ? all_rows : all_columns;
  const Index width = whole_vectors(values.count);
  const auto round_lines = [=](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const float* const from = matrix + (lines.first + i) * stride + values.first;
      std::uint16_t* const to = reinterpret_cast<std::uint16_t*>(room) + i * width;
#pragma omp simd
      for (Index j = 0; j < values.count; ++j) to[j] = math::to_bfloat16(from[j]);
    }
  };
  vectorized(round_lines, 0, lines.count);
  const Description block({rows.count, columns.count}, dnnl::memory::data_type::bf16,
                          {transposed ? 1 : width, transposed ? width : 1});
  return {block, engine(), room};
}

/// Its sizes come with each call, since oneDNN would otherwise keep generated code for each shape.
dnnl::matmul make_product(bool transpose_a, bool transpose_b, bool accumulate) {
  const auto matrix = [](dnnl::memory::data_type type, bool transposed) {
    constexpr Index kLater = DNNL_RUNTIME_DIM_VAL;
    return Description({kLater, kLater}, type, {transposed ? 1 : kLater, transposed ? kLater : 1});
  };
  const Description a = matrix(dnnl::memory::data_type::bf16, transpose_a);
  const Description b = matrix(dnnl::memory::data_type::bf16, transpose_b);
  const Description c = matrix(dnnl::memory::data_type::f32, false);
  omp_set_num_threads(1);
  dnnl::post_ops afterwards;
  if (accumulate) afterwards.append_sum();
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(afterwards);
  // With the library's own scratchpad, threads could not share it.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
#if DNNL_VERSION_MAJOR < 3
  const dnnl::matmul::primitive_desc chosen({a, b, c}, attributes, engine());
#else
  const dnnl::matmul::primitive_desc chosen(engine(), a, b, c, attributes);
#endif
  ensure(chosen.scratchpad_desc().get_size() == 0, "oneDNN's matmul needs no scratchpad");
  return dnnl::matmul(chosen);
}

const dnnl::matmul& product_for(const op::Matmul& o, bool accumulate) {
  ensure(!o.transpose_a || !o.transpose_b, "at most one operand is transposed");
  const auto both = [](bool transpose_a, bool transpose_b) {
    return std::array{make_product(transpose_a, transpose_b, false),
                      make_product(transpose_a, transpose_b, true)};
  };
  static const auto plain = both(false, false);
  static const auto turned_a = both(true, false);
  static const auto turned_b = both(false, true);
  if (o.transpose_a) return turned_a[accumulate ? 1 : 0];
  return (o.transpose_b ? turned_b : plain)[accumulate ? 1 : 0];
}

void execute(const dnnl::matmul& product, const dnnl::memory& a, const dnnl::memory& b,
             const dnnl::memory& c) {
  omp_set_num_threads(1);  // The thread pool divides the work.
  try {
    dnnl::stream stream(engine());
    product.execute(stream, {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}});
    stream.wait();
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_out_of_memory) throw std::bad_alloc();
    throw;
  }
}

}  // namespace

void RoundedMatmul::multiply(const Share& share, const Summation& sum,
                             const std::function<void(const Share&)>& finish) const {
  const auto multiply_band = [&](Span rows, Span terms) {
    const dnnl::memory left = round_block(a, o.m, o.k, o.transpose_a, rows, terms, room_for_a);
    const Index end = share.first_filter + share.filters;
    for_each_span(share.first_filter, end, kRoundedColumns, [&](Span columns) {
      const Description sums({rows.count, columns.count}, dnnl::memory::data_type::f32, {o.n, 1});
      execute(product_for(o, sum.accumulate || terms.first > sum.begin), left,
              round_block(b, o.k, o.n, o.transpose_b, terms, columns, room_for_b),
              {sums, engine(), sum.c + rows.first * o.n + columns.first});
      if (terms.first + terms.count == sum.end)
        finish({rows.first, rows.first + rows.count, columns.first, columns.count});
    });
  };
  for_each_span(share.first_row, share.end_row, kRoundedRows, [&](Span rows) {
    for_each_span(sum.begin, sum.end, kRoundedTerms,
                  [&](Span terms) { multiply_band(rows, terms); });
  });
}

}  // namespace gpurun::cpu
