#pragma once

#include <compare>
#include <cstdint>

#include "trainer/program/program.h"

namespace gpurun {

/// Attention as cuDNN is given it: on copies in the workspace, whose rows are padded with zeros to
/// one length. It is described here so that a plan knows the memory without the back end.
struct PaddedAttention {
  /// In the order in which they lie. `lengths` (int32) is [rows], `statistics` and `deltas`
  /// (float32) are [rows, heads, length], and the others are bfloat16 [rows, their heads, length,
  /// head_size]. Those from `dy` on are for the backward pass.
  enum class Part { lengths, q, k, v, y, statistics, dy, dq, dk, dv, deltas };

  PaddedAttention(const op::Attention& attention, bool is_backward);

  [[nodiscard]] std::int64_t heads_of(Part part) const;
  /// The values of one head of one token.
  [[nodiscard]] std::int64_t size_of(Part part) const;
  [[nodiscard]] std::int64_t offset_of(Part part) const;
  /// Of all parts of this pass. cuDNN's own workspace follows them.
  [[nodiscard]] std::int64_t bytes() const;
  /// With what cuDNN is known to ask for.
  [[nodiscard]] std::int64_t likely_workspace_bytes() const;

  auto operator<=>(const PaddedAttention&) const = default;

  std::int64_t rows, heads, key_heads, length, head_size;
  float scale;
  bool causal, backward;
};

/// Why cuDNN is not asked for this attention on any GPU; or null.
[[nodiscard]] const char* why_not_padded(const Program& program, const op::Attention& attention);

}  // namespace gpurun
