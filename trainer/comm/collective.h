#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>

#include "trainer/backend/arithmetic/bfloat16.h"

namespace gpurun {

/// As `op::AllReduce`, `op::ReduceScatter` and `op::AllGather` say.
enum class CollectiveKind { all_reduce, reduce_scatter, all_gather };

struct BFloat16 {
  std::uint16_t bits;

  friend BFloat16 operator+(BFloat16 a, BFloat16 b) {
    return {math::to_bfloat16(math::from_bfloat16(a.bits) + math::from_bfloat16(b.bits))};
  }
};

/// What a collective that goes on beside other work can carry.
using CollectiveValues = std::variant<std::span<float>, std::span<BFloat16>>;

/// The length of a rank's piece of `count` values. The last pieces may be shorter, or empty.
[[nodiscard]] constexpr std::size_t piece_length(std::size_t count, int ranks) {
  return (count + static_cast<std::size_t>(ranks) - 1) / static_cast<std::size_t>(ranks);
}

/// A collective goes in rounds, each with up to `most` values of every rank's piece. These are
/// those of `owner` after the first `done`.
template <typename T>
[[nodiscard]] std::span<T> round_of(std::span<T> values, int ranks, int owner, std::size_t done,
                                    std::size_t most) {
  const std::size_t each = piece_length(values.size(), ranks);
  const std::size_t first = std::min(static_cast<std::size_t>(owner) * each + done, values.size());
  return values.subspan(first, std::min({most, each - done, values.size() - first}));
}

}  // namespace gpurun
