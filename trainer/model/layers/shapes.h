#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/spec/model_spec.h"
#include "trainer/model/builder.h"

namespace gpurun {

/// The most values in one parameter, or in one row of one layer's output. GPU libraries index with
/// 32 bits, and it keeps all sums of sizes far from overflow.
inline constexpr std::int64_t kMostValues = (std::int64_t{1} << 31) - 1;

/// Reports a layer that does not fit its input.
[[noreturn]] void refuse(const LayerSpec& layer, std::string cause, std::string remedy);
/// Refuses the layer if `what`, with these axes, would have more than `kMostValues` values.
void limit_size(const LayerSpec& layer, const char* what, const std::vector<std::int64_t>& axes);

/// The layer's window, stride and padding over a sequence or an image; refuses one that is larger
/// than its input.
[[nodiscard]] Window window_of(const LayerSpec& layer, std::int64_t rows, const Shape& input);

}  // namespace gpurun
