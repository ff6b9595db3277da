#pragma once

#include <cstdint>

#include "trainer/program/program.h"

namespace gpurun {

/// Attention as batches of matmuls, on copies in the workspace whose rows are padded with zeros to
/// one length. It takes the rows in blocks. It is described here so that a plan knows the memory
/// without the back end.
struct BatchedAttention {
  /// What cuBLASLt itself gets, at the workspace's end. Products this small are not cut along k.
  static constexpr std::int64_t kLibraryBytes = std::int64_t{1} << 20;

  BatchedAttention(const Program& program, const op::Attention& attention, bool is_backward);

  /// The rows of a block in a workspace of that size; 0 if it holds none.
  [[nodiscard]] std::int64_t rows_within(std::int64_t workspace_bytes) const;
  /// More would not make the blocks larger.
  [[nodiscard]] std::int64_t useful_workspace_bytes() const;

  std::int64_t rows, length, head_size;
  DType type;
  /// The values of a padded row: of its queries, of its keys, and of their scores.
  std::int64_t query_values, key_values, score_values;
  std::int64_t delta_bytes;  ///< At the workspace's start. The blocks follow them.
  std::int64_t row_bytes;    ///< Of all that a block holds for a row.
  std::int64_t most_rows;    ///< Of a block.
};

/// Why this attention is not made of matmuls on any GPU; or null.
[[nodiscard]] const char* why_not_batched(const Program& program, const op::Attention& attention);

}  // namespace gpurun
