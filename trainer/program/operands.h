#pragma once

#include <cstdint>
#include <vector>

#include "trainer/program/program.h"

namespace gpurun {

/// How an operation uses tensors, which is all that most passes need to know of it.
struct Operands {
  const char* name = nullptr;  ///< Of the operation's kind, for profiles.
  std::vector<TensorId> reads;
  std::vector<TensorId> writes;
  /// The reads whose memory the first write may take over.
  std::vector<TensorId> in_place;
};

/// Optional operands that are absent are left out.
[[nodiscard]] Operands operands_of(const Operation& operation);

/// Ensures that the operation's tensors lie in an arena of that size.
void check_places(const Program& program, const Operation& operation, std::int64_t arena_bytes);

}  // namespace gpurun
