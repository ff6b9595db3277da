#include "trainer/program/batched_attention.h"

#include <algorithm>

namespace gpurun {
namespace {

/// With these, every matrix of a batch starts on `kAlignment`.
constexpr std::int64_t kBatchedLengthStep = 16;
constexpr std::int64_t kBatchedHeadSizeStep = 8;
/// A block of this size keeps any GPU busy.
constexpr std::int64_t kLargestBlockBytes = std::int64_t{192} << 20;
/// cuBLASLt has refused batches that are longer than a grid's third axis.
constexpr std::int64_t kMostBatchedMatrices = 65535;

}  // namespace

BatchedAttention::BatchedAttention(const Program& program, const op::Attention& attention,
                                   bool is_backward)
    : rows(attention.rows),
      length(round_up(attention.longest, kBatchedLengthStep)),
      head_size(round_up(attention.head_size, kBatchedHeadSizeStep)),
      type(program[attention.q.tensor].dtype),
      query_values(attention.heads * length * head_size),
      key_values(attention.key_heads * length * head_size),
      score_values(attention.heads * length * length),
      delta_bytes(is_backward ? round_up(attention.tokens * attention.heads * bytes_of(DType::f32),
                                         kAlignment)
                              : 0),
      // q, k, v, one of the results or dy, and the scores as floats and as weights. The backward
      // pass has one result and the gradients of the scores besides.
      row_bytes(((is_backward ? 3 : 2) * query_values + 2 * key_values) * bytes_of(type) +
                (is_backward ? 2 : 1) * score_values * (bytes_of(DType::f32) + bytes_of(type))),
      most_rows(std::max<std::int64_t>(std::min({rows, kLargestBlockBytes / row_bytes,
                                                 kMostBatchedMatrices / attention.key_heads}),
                                       1)) {}

std::int64_t BatchedAttention::rows_within(std::int64_t workspace_bytes) const {
  const std::int64_t fitting =
      std::min((workspace_bytes - delta_bytes - kLibraryBytes) / row_bytes, most_rows);
  // The last block costs as much as the others, so they are made alike.
  return fitting > 0 ? divide_up(rows, divide_up(rows, fitting)) : 0;
}

std::int64_t BatchedAttention::useful_workspace_bytes() const {
  return delta_bytes + most_rows * row_bytes + kLibraryBytes;
}

const char* why_not_batched(const Program& program, const op::Attention& attention) {
  // Storing the scores leaves the matmuls, by estimate, four times as fast as the project's
  // kernels. Those pad a row only to their tile: by half of it on average.
  constexpr std::int64_t kHalfATile = 32;
  const BatchedAttention batched(program, attention, false);
  if (batched.rows * batched.length > 2 * (attention.tokens + batched.rows * kHalfATile))
    return "its rows would be mostly padding";
  if (std::max(batched.score_values, batched.query_values) > kMostTensorValues)
    return "it is too large";
  return nullptr;
}

}  // namespace gpurun
