#pragma once

#include <cstdint>
#include <optional>

#include "trainer/backend/cuda/device.h"

// How the fallback kernels divide a product among blocks.
namespace gpurun::cuda {

/// At compute capability 3.0 a thread has 63, too few for the large tile and the vector kernels.
[[nodiscard]] inline bool has_many_registers(const DeviceInfo& device) {
  return device.capability > 30;
}

/// The shapes of kernels/product_arguments.h.
enum class Tile { large, small, thin };

/// As in the kernels' names.
[[nodiscard]] const char* name_of(Tile tile);

/// c [m, n] = a [m, k] b [k, n]
struct ProductShape {
  std::int64_t m = 0, n = 0, k = 0;
  bool convolution = false;
  std::int64_t most_slices = 1;  ///< Of k, each of which needs room for a result of its own.
};

/// A launch has a block for each tile of the result and each slice of k.
struct Tiling {
  Tile tile = Tile::small;
  std::int64_t tiles = 0;
  std::int64_t slices = 0;  ///< None is empty.
  std::int64_t slice_length = 0;
};

/// The tiling that an estimate finds fastest, with the `wanted` tile if the product has a kernel
/// for that. Nothing is timed, so the order of a result's sums is the same in every run.
[[nodiscard]] Tiling choose_tiling(const ProductShape& shape, const DeviceInfo& device,
                                   std::optional<Tile> wanted = {});

}  // namespace gpurun::cuda
