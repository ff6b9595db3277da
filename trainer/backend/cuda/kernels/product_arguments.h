#pragma once

#include "trainer/backend/cuda/kernels/arguments.h"

// What the host passes to the kernels that stand in for cuBLASLt and cuDNN. Each has a kernel for
// every tile and type of factor, named like `matmul_large_f32`, which takes one block per tile and
// slice.
namespace gpurun::kernel {

/// The part of a result that one block computes. In each step it takes `kDepth` of k, and each of
/// its threads adds to a square of 4 `kQuads` lines by as many columns, in registers.
template <unsigned Lines, unsigned Columns, unsigned Depth, unsigned Quads>
struct TileShape {
  static constexpr unsigned kLines = Lines, kColumns = Columns, kDepth = Depth, kQuads = Quads;
  static_assert(Lines * Columns == kThreads * 16 * Quads * Quads);
  // Every thread loads a quad of the left factor, and at most one of the right.
  static_assert(Lines / 4 * Depth == kThreads && Columns <= Lines);
};
using LargeTile = TileShape<128, 128, 8, 2>;
// These two fit the 63 registers of compute capability 3.0.
using SmallTile = TileShape<64, 64, 16, 1>;
using ThinTile = TileShape<128, 32, 8, 1>;  ///< For convolutions with few filters.

/// c [m, n] = a [m, k] b [k, n] + bias [n]; then ReLU, if asked. Each kernel has its own way to
/// find the elements of a, b and c. Each slice of k has its own c, one after another.
struct Product {
  const void* a;
  const void* b;
  Reals bias, c;
  unsigned m, n, k;
  unsigned slice_length;
  bool relu, accumulate;
};

/// Element (line, k) of a factor lies at line * `line` + k * `k`. One of the two is 1.
struct Strides {
  unsigned line, k;
};

/// The lines of b are the result's columns.
struct Matmul {
  static constexpr const char* kKernel = "matmul";
  Product product;
  Strides a, b;
};

/// Divides numbers below 2^31 by a multiplication, since a GPU has no instruction that divides.
struct Divisor {
  unsigned value, multiplier, shift;

  [[nodiscard]] GPURUN_HOST_DEVICE unsigned divide(unsigned number) const {
    return (static_cast<unsigned>(Wide{number} * multiplier >> 32U) + number) >> shift;
  }
};

/// Splits an index into three, as (high * `middle` + its middle) * `low` + its low.
struct Radix {
  Divisor middle, low;
};

/// Where an index of three parts lies in a tensor.
struct Steps {
  unsigned high, middle, low;
};

/// The matrix [output cells, taps x channels] of a window's patches, which is never stored.
struct Patches {
  Window window;
  Radix cells;  ///< Rows, height and width of the output.
  Radix taps;   ///< Height and width of the window, and channels.
};

/// a is the tensor under the patches, and b the weights. Both are found by steps, as is c, so that
/// this also gives the gradient by a convolution's input.
struct Convolve {
  static constexpr const char* kKernel = "convolve";
  Product product;
  Patches patches;
  Steps weight_by_tap, result_by_cell;
  unsigned weight_by_column, first_weight, first_result;
};

/// a is the tensor under the patches, and b is dy. k runs over the cells, and c is stored as
/// [n, m], which is [filters, taps x channels].
struct ConvolveWeightGradient {
  static constexpr const char* kKernel = "convolve_weight_gradient";
  Product product;
  Patches patches;
};

/// y = the sum of the `slices` of x [slices, count] + bias [columns]; then ReLU, if asked. It ends
/// a product that was computed in slices, or by a library without these steps. In place. Vector.
struct Finish {
  static constexpr const char* kKernel = "finish";
  Reals x, bias, y;
  unsigned slices, count, columns;
  bool relu, accumulate;
};

}  // namespace gpurun::kernel
