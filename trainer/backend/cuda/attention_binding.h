#pragma once

#include "trainer/backend/cuda/binding.h"
#include "trainer/backend/cuda/kernels/attention_arguments.h"

// What the three ways to do attention share.
namespace gpurun::cuda {

[[nodiscard]] kernel::Columns columns_of(const op::Columns& columns, const Binding& b);
/// Of a tensor that holds the queries' heads and no more.
[[nodiscard]] op::Columns all_heads(TensorId tensor, const op::Attention& a);
[[nodiscard]] kernel::Attention attention_of(const op::Attention& a, const Binding& b);

/// Puts each query's dy y at the start of the workspace, and returns that.
[[nodiscard]] const float* launch_deltas(const op::AttendBackward& o, Binding& b);

/// Some of the rows, as `values` [rows, heads, length, padded_size] in the workspace.
struct PaddedRows {
  kernel::Reals values;
  std::int64_t first_row = 0, rows = 0;
  std::int64_t heads = 0, length = 0;
  std::int64_t size = 0, padded_size = 0;  ///< Of a head.
};
enum class Copy { pad, unpad };
/// Unpadding the last row also clears the packed tensor's padding.
void launch_copy(Copy copy, const op::Attention& a, const op::Columns& packed,
                 const PaddedRows& padded, Binding& b);

}  // namespace gpurun::cuda
