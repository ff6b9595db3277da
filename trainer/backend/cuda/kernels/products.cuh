#pragma once

#include "trainer/backend/cuda/kernels/packs.cuh"
#include "trainer/backend/cuda/kernels/threads.cuh"
#include "trainer/backend/cuda/kernels/tiles.cuh"

// The kernels that stand in for cuBLASLt and cuDNN. A convolution finds its patches by index
// arithmetic, so it needs no workspace for them.
namespace gpurun::kernel {

/// A factor whose element lies at the offset of its line plus start_of(the step's first k).
template <typename Element, typename StartOf>
struct Dense {
  __device__ __forceinline__ Dense(const Element* tensor, const Share& own, Strides strides,
                                   const StartOf& start)
      : data(tensor), share(own), start_of(start) {
#pragma unroll
    for (unsigned i = 0; i < 4; ++i)
      offsets.at[i] = opaque(share.line(i) * strides.line + share.k * strides.k);
  }

  [[nodiscard]] __device__ __forceinline__ Bits load(unsigned first_k) const {
    // In this form, the address of each line takes only two instructions.
    const auto* start = reinterpret_cast<const Element*>(
        reinterpret_cast<const char*>(data) + opaque(Wide{start_of(first_k)} * sizeof(Element)));
    Bits bits;
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) {
      // Hiding the offset again makes it one, on the cards that have bfloat16, and three on
      // Maxwell.
      bits.at[i] = start[sizeof(Element) == sizeof(Bf16) ? opaque(offsets.at[i]) : offsets.at[i]];
    }
    return bits;
  }

  const Element* data;
  Share share;
  StartOf start_of;
  Four<unsigned> offsets;
};

template <typename Element>
__device__ __forceinline__ auto matrix(const void* data, const Share& share, Strides strides) {
  const auto start_of = [step = strides.k](unsigned first_k) { return first_k * step; };
  return Dense<Element, decltype(start_of)>(static_cast<const Element*>(data), share, strides,
                                            start_of);
}

template <typename Tile, typename Element>
__device__ __forceinline__ void matmul(const Matmul& a) {
  const Product& p = a.product;
  const Part<Tile> part(p);
  multiply<Tile, Element>(p, part, matrix<Element>(p.a, part.left(p, a.a.k == 1), a.a),
                          matrix<Element>(p.b, part.right(p, a.b.k == 1), a.b),
                          [&](unsigned m) { return m * p.n; });
}

// Offsets below may be negative. They are unsigned all the same, and so wrap around.

struct Digits {
  unsigned high, middle, low;
};

__device__ __forceinline__ Digits split(unsigned index, const Radix& radix) {
  const unsigned rest = radix.low.divide(index);
  const unsigned high = radix.middle.divide(rest);
  return {high, rest - high * radix.middle.value, index - rest * radix.low.value};
}

__device__ __forceinline__ unsigned offset_of(const Digits& digits, const Steps& steps) {
  return digits.high * steps.high + digits.middle * steps.middle + digits.low * steps.low;
}

/// A place in the tensor under a window: that of a cell's first tap plus that of the tap.
struct Spot {
  unsigned i, j, offset;
};

__device__ __forceinline__ Spot cell_spot(const Patches& patches, unsigned cell) {
  const Window& w = patches.window;
  const Digits at = split(cell, patches.cells);
  const unsigned i = at.middle * w.height.stride - w.height.pad;
  const unsigned j = at.low * w.width.stride - w.width.pad;
  return {i, j, ((at.high * w.height.input + i) * w.width.input + j) * w.channels};
}

__device__ __forceinline__ Spot tap_spot(const Patches& patches, unsigned tap) {
  const Window& w = patches.window;
  const Digits at = split(tap, patches.taps);
  return {at.high, at.middle, (at.high * w.width.input + at.middle) * w.channels + at.low};
}

/// The spots of a quad's four lines.
struct Spots {
  Four<unsigned> i, j, offset;
};

/// The patches as a factor. Its lines are the cells and k the taps, or else the other way round.
template <typename Tile, typename Element, bool LinesAreCells>
struct Gathered {
  /// Every thread of the block must call it.
  __device__ __forceinline__ Gathered(const Product& p, const Part<Tile>& part, const Patches& all)
      : data(static_cast<const Element*>(p.a)), patches(all), share(part.left(p, LinesAreCells)) {
    // There are no registers to spare for these.
    __shared__ Spots table[Tile::kLines / 4];
    if (share.k < 4) {
      const unsigned line = share.line(share.k);
      const Spot spot = LinesAreCells ? cell_spot(patches, line) : tap_spot(patches, line);
      table[share.quad].i.at[share.k] = spot.i;
      table[share.quad].j.at[share.k] = spot.j;
      table[share.quad].offset.at[share.k] = spot.offset;
    }
    __syncthreads();
    spots = &table[share.quad];
  }

  [[nodiscard]] __device__ __forceinline__ Bits load(unsigned first_k) const {
    const unsigned k = first_k + share.k;
    const Spot spot = LinesAreCells ? tap_spot(patches, k) : cell_spot(patches, k);
    const unsigned offset = opaque(spot.offset);
    const auto height = static_cast<unsigned>(patches.window.height.input);
    const auto width = static_cast<unsigned>(patches.window.width.input);
    const Spots lines = *spots;
    Bits bits;
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) {
      const bool inside = lines.i.at[i] + spot.i < height && lines.j.at[i] + spot.j < width;
      bits.at[i] = inside ? data[lines.offset.at[i] + offset] : 0;
    }
    return bits;
  }

  const Element* data;
  const Patches& patches;
  Share share;
  const Spots* spots;
};

/// [cells, taps x channels] [taps x channels, filters]
template <typename Tile, typename Element>
__device__ __forceinline__ void convolve(const Convolve& a) {
  const Product& p = a.product;
  const Part<Tile> part(p);
  const Share share = part.right(p, a.weight_by_tap.low == 1);
  const auto tap_start = [&](unsigned first_k) {
    return a.first_weight + offset_of(split(first_k + share.k, a.patches.taps), a.weight_by_tap);
  };
  multiply<Tile, Element>(
      p, part, Gathered<Tile, Element, true>(p, part, a.patches),
      Dense<Element, decltype(tap_start)>(static_cast<const Element*>(p.b), share,
                                          {a.weight_by_column, 0}, tap_start),
      [&](unsigned cell) {
        return a.first_result + offset_of(split(cell, a.patches.cells), a.result_by_cell);
      });
}

/// [taps x channels, cells] [cells, filters]
template <typename Tile, typename Element>
__device__ __forceinline__ void convolve_weight_gradient(const ConvolveWeightGradient& a) {
  const Product& p = a.product;
  const Part<Tile> part(p);
  multiply<Tile, Element>(
      p, part, Gathered<Tile, Element, false>(p, part, a.patches),
      matrix<Element>(p.b, part.right(p, false), {1, p.n}), [](unsigned m) { return m; }, p.m);
}

// Two blocks on a multiprocessor leave a thread 128 registers, and three leave it 80. Kepler's
// 48 KiB of shared memory hold only two blocks of the small tile.
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is a template.
#define GPURUN_PRODUCT(name, Arguments, tile, Tile, blocks)                            \
  GPURUN_PACKED_KERNEL(name##_##tile##_f32, Arguments, blocks) { name<Tile, F32>(a); } \
  GPURUN_PACKED_KERNEL(name##_##tile##_bf16, Arguments, blocks) { name<Tile, Bf16>(a); }
// NOLINTEND(bugprone-macro-parentheses)

GPURUN_PRODUCT(matmul, Matmul, large, LargeTile, 2)
GPURUN_PRODUCT(matmul, Matmul, small, SmallTile, 3)
GPURUN_PRODUCT(convolve, Convolve, large, LargeTile, 2)
GPURUN_PRODUCT(convolve, Convolve, small, SmallTile, 3)
GPURUN_PRODUCT(convolve, Convolve, thin, ThinTile, 3)
GPURUN_PRODUCT(convolve_weight_gradient, ConvolveWeightGradient, large, LargeTile, 2)
GPURUN_PRODUCT(convolve_weight_gradient, ConvolveWeightGradient, small, SmallTile, 3)
GPURUN_PRODUCT(convolve_weight_gradient, ConvolveWeightGradient, thin, ThinTile, 3)

GPURUN_VECTOR_KERNEL(finish, Finish) {
  const unsigned count = a.count / Width;
  for_each(count, [&](unsigned i) {
    Pack<Width> value = load<Width>(a.x, i);
    for (unsigned slice = 1; slice < a.slices; ++slice)
      value += load<Width>(a.x, slice * count + i);
    if (a.bias) value += load<Width>(a.bias, i % (a.columns / Width));
    if (a.accumulate) value += load<Width>(a.y, i);
    store(a.y, i, a.relu ? relu(value) : value);
  });
}

}  // namespace gpurun::kernel
