#include "trainer/backend/attention_limits.h"
#include "trainer/backend/cuda/binding.h"
#include "trainer/backend/cuda/kernels/attention_arguments.h"

namespace gpurun::cuda {
namespace {

kernel::Columns columns_of(const op::Columns& columns, const Binding& b) {
  return {b.reals(columns.tensor), narrow(columns.first), narrow(columns.stride)};
}

/// Of a tensor that holds the queries' heads and no more.
kernel::Columns all_heads(TensorId tensor, const op::Attention& a, const Binding& b) {
  return columns_of({.tensor = tensor, .stride = a.heads * a.head_size}, b);
}

kernel::Attention attention_of(const op::Attention& a, const Binding& b) {
  check_limits(a);
  return {.feed = b.feed,
          .offsets = b.at<unsigned>(a.offsets),
          .tokens = narrow(a.tokens),
          .rows = narrow(a.rows),
          .heads = narrow(a.heads),
          .head_size = narrow(a.head_size),
          .layer = a.layer,
          .scale = a.scale,
          .dropout = a.dropout,
          .causal = a.causal};
}

/// The grid has room for any offsets, so a recorded graph serves them all.
template <typename Arguments>
void launch_on_tiles(const Arguments& arguments, std::int64_t heads, Binding& b) {
  const kernel::Attention& a = arguments.attention;
  const Kernel kernel = b.kernel_for<Arguments>();
  b.add(kernel.launch(arguments, narrow(heads * a.tiles() * a.tiles_in_a_head()), b.stream),
        kernel.name);
}

}  // namespace

void bind_operation(const op::Attend& o, Binding& b) {
  const op::Attention& a = o.attention;
  launch_on_tiles(kernel::Attend{.attention = attention_of(a, b),
                                 .q = columns_of(a.q, b),
                                 .k = columns_of(a.k, b),
                                 .v = columns_of(a.v, b),
                                 .y = all_heads(o.y, a, b),
                                 .statistics = b.at(o.statistics),
                                 .group = narrow(a.heads / a.key_heads)},
                  a.heads, b);
}

void bind_operation(const op::AttendBackward& o, Binding& b) {
  const op::Attention& a = o.attention;
  const kernel::Attention attention = attention_of(a, b);
  const std::int64_t queries = a.tokens * a.heads;
  const std::int64_t lanes = lanes_for(a.head_size);
  auto* deltas = b.slices_of<float>(queries);
  b.launch_threads(kernel::AttentionDeltas{.y = b.reals(o.y),
                                           .dy = b.reals(o.dy),
                                           .deltas = deltas,
                                           .queries = narrow(queries),
                                           .head_size = narrow(a.head_size),
                                           .lanes = narrow(lanes)},
                   queries * lanes);

  const kernel::Columns q = columns_of(a.q, b);
  const kernel::Columns k = columns_of(a.k, b);
  const kernel::Columns v = columns_of(a.v, b);
  const kernel::Columns dy = all_heads(o.dy, a, b);
  const auto launch = [&](const op::Columns& result, kernel::AttendBackward gradient) {
    gradient.attention = attention;
    gradient.result = columns_of(result, b);
    gradient.statistics = b.at(o.statistics);
    gradient.deltas = deltas;
    gradient.group = narrow(a.heads / a.key_heads);
    launch_on_tiles(gradient, gradient.owns_queries ? a.heads : a.key_heads, b);
  };
  launch(
      o.dq,
      {.own = q, .other = k, .own_slope = dy, .other_slope = v, .summed = k, .owns_queries = true});
  launch(o.dk, {.own = k, .other = q, .own_slope = v, .other_slope = dy, .summed = q});
  launch(o.dv, {.own = k, .other = q, .summed = dy});
}

}  // namespace gpurun::cuda
