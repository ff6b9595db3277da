#include "trainer/program/padded_attention.h"

namespace gpurun {
namespace {

using PaddedPart = PaddedAttention::Part;

/// cuDNN has given NaN for lengths that end within one of its tiles.
constexpr std::int64_t kPaddedLengthStep = 128;
constexpr std::int64_t kMostPaddedHeadSize = 128;
constexpr std::int64_t kMostPaddedPerToken = 4;

std::int64_t bytes_of_part(const PaddedAttention& a, PaddedPart part) {
  if (part == PaddedPart::lengths) return round_up(a.rows * bytes_of(DType::i32), kAlignment);
  const DType type = a.size_of(part) == 1 ? DType::f32 : DType::bf16;
  return a.rows * a.heads_of(part) * a.length * a.size_of(part) * bytes_of(type);
}

}  // namespace

PaddedAttention::PaddedAttention(const op::Attention& attention, bool is_backward)
    : rows(attention.rows),
      heads(attention.heads),
      key_heads(attention.key_heads),
      length(round_up(attention.longest, kPaddedLengthStep)),
      head_size(round_up(attention.head_size, 8)),
      scale(attention.scale),
      causal(attention.causal),
      backward(is_backward) {}

std::int64_t PaddedAttention::heads_of(Part part) const {
  const bool of_keys = part == Part::k || part == Part::v || part == Part::dk || part == Part::dv;
  return of_keys ? key_heads : heads;
}

std::int64_t PaddedAttention::size_of(Part part) const {
  return part == Part::statistics || part == Part::deltas ? 1 : head_size;
}

std::int64_t PaddedAttention::offset_of(Part part) const {
  std::int64_t offset = 0;
  for (int before = 0; before < static_cast<int>(part); ++before)
    offset += bytes_of_part(*this, static_cast<Part>(before));
  return offset;
}

std::int64_t PaddedAttention::bytes() const {
  const Part last = backward ? Part::deltas : Part::statistics;
  return offset_of(last) + bytes_of_part(*this, last);
}

std::int64_t PaddedAttention::likely_workspace_bytes() const {
  constexpr std::int64_t kOddments = std::int64_t{4} << 20;
  // Its deterministic backward pass stores the gradient by the scores, and shared key heads' parts.
  const std::int64_t values = rows * heads * length * (length + 4 * head_size);
  return bytes() + (backward ? values * bytes_of(DType::bf16) : 0) + kOddments;
}

const char* why_not_padded(const Program& program, const op::Attention& attention) {
  if (program[attention.q.tensor].dtype != DType::bf16) return "it is not in bf16";
  if (attention.dropout > 0) return "cuDNN's dropout depends on how the batch is divided";
  if (attention.head_size > kMostPaddedHeadSize) return "its heads have more than 128 values";
  const PaddedAttention padded(attention, false);
  const std::int64_t tokens = padded.rows * padded.length;
  if (tokens > kMostPaddedPerToken * attention.tokens) return "its rows would be mostly padding";
  if (tokens * padded.heads * padded.head_size > kMostTensorValues) return "it is too large";
  return nullptr;
}

}  // namespace gpurun
