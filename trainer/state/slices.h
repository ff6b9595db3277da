#pragma once

#include <cstdint>
#include <vector>

#include "trainer/graph/parameter.h"

// Parameters move between devices and files a slice at a time, so that none is ever held twice.
namespace gpurun {

inline constexpr std::int64_t kSliceBytes = std::int64_t{512} << 10;

/// Values of one parameter that lie together both in memory and in PyTorch's layout.
struct Slice {
  const Parameter* parameter = nullptr;
  std::int64_t first = 0;
  std::int64_t count = 0;

  /// In floats, from the start of a flat buffer.
  [[nodiscard]] std::int64_t offset() const { return parameter->offset + first; }
};

/// In order. None is larger than `kSliceBytes`, unless one filter of a convolution is.
[[nodiscard]] std::vector<Slice> slices_of(const Parameter& parameter);

}  // namespace gpurun
