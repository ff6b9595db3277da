#include "trainer/backend/cuda/attention_binding.h"

#include <numeric>

namespace gpurun::cuda {

kernel::Columns columns_of(const op::Columns& columns, const Binding& b) {
  return {b.reals(columns.tensor), narrow(columns.first), narrow(columns.stride)};
}

op::Columns all_heads(TensorId tensor, const op::Attention& a) {
  return {.tensor = tensor, .stride = a.heads * a.head_size};
}

kernel::Attention attention_of(const op::Attention& a, const Binding& b) {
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

const float* launch_deltas(const op::AttendBackward& o, Binding& b) {
  const op::Attention& a = o.attention;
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
  return deltas;
}

void launch_copy(Copy copy, const op::Attention& a, const op::Columns& packed,
                 const PaddedRows& padded, Binding& b) {
  const bool has_last_row = padded.first_row + padded.rows == a.rows;
  b.launch_values(kernel::PadRows{.offsets = b.at<unsigned>(a.offsets) + padded.first_row,
                                  .packed = columns_of(packed, b),
                                  .padded = padded.values,
                                  .tokens = has_last_row ? narrow(a.tokens) : 0,
                                  .rows = narrow(padded.rows),
                                  .heads = narrow(padded.heads),
                                  .size = narrow(padded.size),
                                  .length = narrow(padded.length),
                                  .padded_size = narrow(padded.padded_size),
                                  .back = copy == Copy::unpad},
                  padded.rows * padded.heads * padded.length * padded.padded_size,
                  std::gcd(padded.size, std::gcd(packed.first, packed.stride)));
}

}  // namespace gpurun::cuda
