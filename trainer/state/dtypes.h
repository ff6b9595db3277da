#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace gpurun {

/// A type of the safetensors format that can be read as floats.
struct Dtype {
  std::string_view name;
  std::size_t width;
  bool integer;
  /// Fills `values` from `bytes`, which need not be aligned. Returns whether all are finite.
  bool (*convert)(const std::byte* bytes, std::span<float> values);
};

/// Null for any other.
[[nodiscard]] const Dtype* dtype_named(std::string_view name);

}  // namespace gpurun
