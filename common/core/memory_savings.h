#pragma once

#include <array>
#include <cstddef>

namespace gpurun {

/// What each worker keeps only its part of. Each kind includes the one before.
enum class Sharding : int { none, optimizer, gradients };
inline constexpr std::array kShardingNames = {"none", "optimizer", "gradients"};

[[nodiscard]] constexpr const char* name_of(Sharding sharding) {
  return kShardingNames.at(static_cast<std::size_t>(sharding));
}

/// Where a plan gives time for memory. It is the same for all workers.
struct MemorySavings {
  Sharding sharding = Sharding::none;
  bool recompute = false;  ///< A block's activations are computed again in the backward pass.

  bool operator==(const MemorySavings&) const = default;
};

}  // namespace gpurun
