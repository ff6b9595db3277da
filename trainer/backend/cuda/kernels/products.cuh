#pragma once

#include "trainer/backend/cuda/kernels/threads.cuh"
#include "trainer/backend/cuda/kernels/windows.cuh"

// The stand-bys for cuBLASLt and cuDNN: one tiled matrix product, whose operands a convolution
// finds by index arithmetic, so that it needs no workspace for patches.
namespace gpurun::kernel {

constexpr unsigned kDepth = 16;   ///< How much of k a block holds at once.
constexpr unsigned kPerSide = 4;  ///< A thread computes a square of this side,
constexpr unsigned kSpacing = kProductTile / kPerSide;  ///< whose elements are this far apart.

/// The extra column puts the elements of one line on different banks.
using Panel = float[kDepth][kProductTile + 1];

/// Loads element(line, k) for a tile's lines and the next `kDepth` of k, and zeros beyond the
/// edges. Neighbouring threads go along the axis on which the operand is contiguous.
template <typename Element>
__device__ inline void load_panel(Panel& panel, unsigned first_line, unsigned lines,
                                  unsigned first_k, unsigned end_k, bool along_k,
                                  const Element& element) {
  for (unsigned i = threadIdx.x; i < kDepth * kProductTile; i += kThreads) {
    const unsigned k = along_k ? i % kDepth : i / kProductTile;
    const unsigned line = along_k ? i / kDepth : i % kProductTile;
    const bool inside = first_line + line < lines && first_k + k < end_k;
    panel[k][line] = inside ? element(first_line + line, first_k + k) : 0.0F;
  }
}

using Square = float[kPerSide][kPerSide];

__device__ inline void add_products(const Panel& lefts, const Panel& rights, unsigned down,
                                    unsigned along, Square& sums) {
  for (unsigned k = 0; k < kDepth; ++k) {
    for (unsigned i = 0; i < kPerSide; ++i) {
      for (unsigned j = 0; j < kPerSide; ++j) {
        sums[i][j] += lefts[k][down + i * kSpacing] * rights[k][along + j * kSpacing];
      }
    }
  }
}

__device__ inline void store_square(const Product& p, unsigned slice, unsigned first_m,
                                    unsigned first_n, const Square& sums) {
  for (unsigned i = 0; i < kPerSide; ++i) {
    for (unsigned j = 0; j < kPerSide; ++j) {
      const unsigned m = first_m + i * kSpacing;
      const unsigned n = first_n + j * kSpacing;
      if (m >= p.m || n >= p.n) continue;
      float& result = p.c[(slice * p.m + m) * p.n + n];
      result = p.accumulate ? result + sums[i][j] : sums[i][j];
    }
  }
}

/// `left(m, k)` and `right(n, k)` give the operands' elements.
template <typename Left, typename Right>
__device__ inline void multiply(const Product& p, bool left_along_k, const Left& left,
                                bool right_along_k, const Right& right) {
  __shared__ Panel lefts;
  __shared__ Panel rights;
  const unsigned across = (p.n + kProductTile - 1) / kProductTile;
  const unsigned tiles = across * ((p.m + kProductTile - 1) / kProductTile);
  const unsigned length = (p.k + p.slices - 1) / p.slices;
  const unsigned down = threadIdx.x / kSpacing;
  const unsigned along = threadIdx.x % kSpacing;
  for (unsigned part = blockIdx.x; part < tiles * p.slices; part += gridDim.x) {
    const unsigned slice = part / tiles;
    const unsigned top = part % tiles / across * kProductTile;
    const unsigned side = part % across * kProductTile;
    const unsigned end = (slice + 1) * length < p.k ? (slice + 1) * length : p.k;
    // A thread wholly beyond the edge only helps to load.
    const bool computes = top + down < p.m && side + along < p.n;
    Square sums = {};
    for (unsigned first = slice * length; first < end; first += kDepth) {
      load_panel(lefts, top, p.m, first, end, left_along_k, left);
      load_panel(rights, side, p.n, first, end, right_along_k, right);
      __syncthreads();
      if (computes) add_products(lefts, rights, down, along, sums);
      __syncthreads();
    }
    store_square(p, slice, top + down, side + along, sums);
  }
}

GPURUN_KERNEL(matmul, Matmul) {
  const Product& p = a.product;
  multiply(
      p, !a.transpose_a,
      [&](unsigned m, unsigned k) { return p.a[a.transpose_a ? k * p.m + m : m * p.k + k]; },
      a.transpose_b,
      [&](unsigned n, unsigned k) { return p.b[a.transpose_b ? n * p.k + k : k * p.n + n]; });
}

/// Element `index` of [taps, channels] in the window of output cell `cell`.
__device__ inline float patch_element(const Window& w, const float* x, unsigned cell,
                                      unsigned index) {
  const Cell out = cell_at(cell, w.height.output, w.width.output);
  const auto tap = static_cast<int>(index / w.channels);
  const Cell in{out.row, input_under(w.height, out.i, tap / w.width.size),
                input_under(w.width, out.j, tap % w.width.size)};
  if (in.i < 0 || in.j < 0) return 0.0F;
  return x[index_of(in, w.height.input, w.width.input, w.channels) + index % w.channels];
}

/// [output cells, taps x channels] [taps x channels, filters]
GPURUN_KERNEL(convolve, Convolve) {
  const Product& p = a.product;
  multiply(
      p, true, [&](unsigned cell, unsigned k) { return patch_element(a.window, p.a, cell, k); },
      true, [&](unsigned filter, unsigned k) { return p.b[filter * p.k + k]; });
}

/// [input cells, taps x filters] [taps x filters, channels]
GPURUN_KERNEL(convolve_backward, ConvolveBackward) {
  const Product& p = a.product;
  const Window& w = a.window;
  const auto gradient = [&](unsigned cell, unsigned k) {
    const Cell in = cell_at(cell, w.height.input, w.width.input);
    const auto tap = static_cast<int>(k / a.filters);
    const Cell out{in.row, output_over(w.height, in.i, tap / w.width.size),
                   output_over(w.width, in.j, tap % w.width.size)};
    if (out.i < 0 || out.j < 0) return 0.0F;
    return p.a[index_of(out, w.height.output, w.width.output, a.filters) + k % a.filters];
  };
  const unsigned taps = p.k / a.filters;
  multiply(p, true, gradient, false, [&](unsigned channel, unsigned k) {
    return p.b[(k % a.filters * taps + k / a.filters) * w.channels + channel];
  });
}

/// [filters, output cells] [output cells, taps x channels]
GPURUN_KERNEL(convolve_weight_gradient, ConvolveWeightGradient) {
  const Product& p = a.product;
  multiply(
      p, false, [&](unsigned filter, unsigned cell) { return p.a[cell * p.m + filter]; }, false,
      [&](unsigned index, unsigned cell) { return patch_element(a.window, p.b, cell, index); });
}

}  // namespace gpurun::kernel
