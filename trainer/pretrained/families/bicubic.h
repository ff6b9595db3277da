#pragma once

#include <cstdint>
#include <vector>

namespace gpurun::families {

/// The matrix [1 + height x width, 1 + side x side] that keeps a first row, and resizes the grid of
/// the others as PyTorch's bicubic `interpolate` does without `align_corners`.
[[nodiscard]] std::vector<float> bicubic_matrix(std::int64_t side, std::int64_t height,
                                                std::int64_t width);

}  // namespace gpurun::families
