#pragma once

#include "trainer/backend/cuda/kernels/product_arguments.h"

// One tiled matrix product, for any way of finding its factors.
//
// In each step a thread loads four lines of each factor at one k, a quarter of the tile apart, and
// stores them side by side in shared memory, as a quad. It then multiplies whole quads, each read
// by one instruction, while its loads for the next step are under way. So neighbouring threads
// load and store neighbouring elements, and no size has to be a multiple of anything.
namespace gpurun::kernel {

template <typename T>
struct alignas(4 * sizeof(T)) Four {
  T at[4];
};
using Quad = Four<float>;

/// A factor's elements stay bits until they are needed, so that nothing waits for their loads.
using Bits = Four<unsigned>;
using F32 = unsigned;
using Bf16 = unsigned short;

template <typename Element>
__device__ __forceinline__ Quad widen(const Bits& bits) {
  Quad quad;
#pragma unroll
  for (unsigned i = 0; i < 4; ++i)
    quad.at[i] = math::same_bits<float>(bits.at[i] << (32 - 8 * sizeof(Element)));
  return quad;
}

/// One step's part of a factor. The spare quad puts the same line of each k on other banks.
template <unsigned Lines, unsigned Depth>
using Panel = Quad[Depth][Lines / 4 + 1];

/// What a thread loads of a factor.
struct Share {
  /// Those beyond the factor's edge are its last again. No result that is stored depends on them.
  [[nodiscard]] __device__ __forceinline__ unsigned line(unsigned i) const {
    const unsigned wanted = first + quad + i * spacing;
    return wanted < last ? wanted : last;
  }

  bool any;
  unsigned quad, k;  ///< Its place in the panel.
  unsigned first, spacing, last;
};

/// Neighbouring threads go along the axis on which the factor is contiguous.
template <unsigned Lines, unsigned Depth>
__device__ __forceinline__ Share share_of(unsigned first, unsigned lines, bool along_k) {
  constexpr unsigned kQuads = Lines / 4;
  Share share{};
  share.any = kQuads * Depth == kThreads || threadIdx.x < kQuads * Depth;
  share.quad = along_k ? threadIdx.x / Depth : threadIdx.x % kQuads;
  share.k = along_k ? threadIdx.x % Depth : threadIdx.x / kQuads;
  share.first = first;
  share.spacing = kQuads;
  share.last = lines - 1;
  return share;
}

/// A block's part of a product, and a thread's place in it.
template <typename Tile>
struct Part {
  static constexpr unsigned kSide = 4 * Tile::kQuads;         ///< Of a thread's square,
  static constexpr unsigned kDown = Tile::kLines / kSide;     ///< whose lines are this far apart,
  static constexpr unsigned kAlong = Tile::kColumns / kSide;  ///< and its columns this far.

  __device__ __forceinline__ explicit Part(const Product& p) {
    const unsigned across = (p.n + Tile::kColumns - 1) / Tile::kColumns;
    const unsigned tiles = across * ((p.m + Tile::kLines - 1) / Tile::kLines);
    const unsigned block = opaque(blockIdx.x);
    slice = block / tiles;
    top = block % tiles / across * Tile::kLines;
    side = block % across * Tile::kColumns;
    // A warp is 4 by 8 threads, so that the quads that it reads at once lie on different banks.
    const unsigned thread = opaque(threadIdx.x);
    down = thread / 32 / (kAlong / 8) * 4 + thread / 8 % 4;
    along = thread / 32 % (kAlong / 8) * 8 + thread % 8;
  }

  [[nodiscard]] __device__ __forceinline__ Share left(const Product& p, bool along_k) const {
    return share_of<Tile::kLines, Tile::kDepth>(top, p.m, along_k);
  }
  [[nodiscard]] __device__ __forceinline__ Share right(const Product& p, bool along_k) const {
    return share_of<Tile::kColumns, Tile::kDepth>(side, p.n, along_k);
  }

  unsigned slice, top, side;
  unsigned down, along;
};

template <typename Tile>
using Square = float[Part<Tile>::kSide][Part<Tile>::kSide];

template <typename Tile>
struct Panels {
  Panel<Tile::kLines, Tile::kDepth> left;
  Panel<Tile::kColumns, Tile::kDepth> right;
};

template <typename Tile>
__device__ __forceinline__ void add_products(const Panels<Tile>& panels, const Part<Tile>& part,
                                             Square<Tile>& sums) {
  constexpr unsigned kQuads = Tile::kQuads;
#pragma unroll
  for (unsigned k = 0; k < Tile::kDepth; ++k) {
    Quad left[kQuads];
    Quad right[kQuads];
#pragma unroll
    for (unsigned q = 0; q < kQuads; ++q) {
      left[q] = panels.left[k][part.down + q * part.kDown];
      right[q] = panels.right[k][part.along + q * part.kAlong];
    }
#pragma unroll
    for (unsigned i = 0; i < 4 * kQuads; ++i) {
#pragma unroll
      for (unsigned j = 0; j < 4 * kQuads; ++j)
        sums[i][j] += left[i % kQuads].at[i / kQuads] * right[j % kQuads].at[j / kQuads];
    }
  }
}

/// Element (m, n) of the result lies at line_start(m) + n * `column_step`.
template <typename Tile, typename Element, typename LineStart>
__device__ __forceinline__ void store_square(const Product& p, const Part<Tile>& part,
                                             const Square<Tile>& sums, const LineStart& line_start,
                                             unsigned column_step) {
  constexpr unsigned kSide = Part<Tile>::kSide;
  const Reals c{p.c.data, sizeof(Element) == sizeof(Bf16) ? p.c.bf16 : 0};
  const unsigned first_n = part.side + part.along;
  const float floor = p.relu ? 0.0F : math::same_bits<float>(0xFF800000U);  // Minus infinity.
  float bias[kSide];
#pragma unroll
  for (unsigned j = 0; j < kSide; ++j) {
    const unsigned n = first_n + j * part.kAlong;
    bias[j] = p.bias && n < p.n ? p.bias[n] : 0.0F;
  }
#pragma unroll
  for (unsigned i = 0; i < kSide; ++i) {
    const unsigned m = part.top + part.down + i * part.kDown;
    if (m >= p.m) return;
    const unsigned start = part.slice * p.m * p.n + line_start(m);
#pragma unroll
    for (unsigned j = 0; j < kSide; ++j) {
      const unsigned n = first_n + j * part.kAlong;
      if (n >= p.n) break;
      const unsigned at = start + n * column_step;
      float value = sums[i][j] + bias[j];
      if (p.accumulate) value += Reals{c.data, 0}[at];
      c.store(at, value < floor ? floor : value);  // This way round, NaN stays NaN.
    }
  }
}

/// A factor has a `share`, and `load(k)` gives that share of the step that starts at k.
template <typename Tile, typename Element, typename Left, typename Right, typename LineStart>
__device__ __forceinline__ void multiply(const Product& p, const Part<Tile>& part, const Left& left,
                                         const Right& right, const LineStart& line_start,
                                         unsigned column_step = 1) {
  // Steps take turns with two copies, so each needs only one barrier.
  __shared__ Panels<Tile> copies[2];
  const unsigned first = part.slice * p.slice_length;
  const unsigned end = p.k - first < p.slice_length ? p.k : first + p.slice_length;
  // The step that is not whole comes first, so that the loop checks no k.
  const unsigned odd = (end - first - 1) % Tile::kDepth + 1;
  Bits lefts = left.share.k < odd ? left.load(first) : Bits{};
  Bits rights = right.share.any && right.share.k < odd ? right.load(first) : Bits{};
  // A thread wholly beyond the edge only helps to load.
  const bool computes = part.top + part.down < p.m && part.side + part.along < p.n;
  Square<Tile> sums = {};
#pragma unroll 1
  for (unsigned next = first + odd, turn = 0; next <= end; next += Tile::kDepth) {
    // In bytes, which saves a multiplication.
    auto& panels = *reinterpret_cast<Panels<Tile>*>(reinterpret_cast<char*>(copies) + turn);
    turn ^= sizeof(Panels<Tile>);
    panels.left[left.share.k][left.share.quad] = widen<Element>(lefts);
    if (right.share.any) panels.right[right.share.k][right.share.quad] = widen<Element>(rights);
    __syncthreads();
    if (next < end) {
      lefts = left.load(next);
      if (right.share.any) rights = right.load(next);
    }
    if (computes) add_products(panels, part, sums);
  }
  // The part is worked out again, which leaves the loop its registers.
  if (computes) store_square<Tile, Element>(p, Part<Tile>(p), sums, line_start, column_step);
}

}  // namespace gpurun::kernel
