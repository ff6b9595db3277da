#pragma once

#include "trainer/backend/cuda/kernels/packs.cuh"
#include "trainer/backend/cuda/kernels/threads.cuh"

// Sums over the rows of a matrix. They are made in float32, since most cards take 64 times as long
// for a double; a thread adds only some hundreds of terms, and the rest is a tree.
namespace gpurun::kernel {

/// One thread's part of a `ColumnSplit`: every `step`th row from `first` on, in one pack of
/// columns.
struct ColumnPart {
  Wide first, step, end;  ///< A thread beyond the last column has no rows.
  unsigned column, columns, slice;
  unsigned lanes, tile;  ///< The threads that share the column, and how far apart they are.
  bool leads;            ///< It stores their result.

  [[nodiscard]] __device__ __forceinline__ Wide index(Wide row) const {
    return row * columns + column;
  }
  template <typename Load, typename Use>
  __device__ __forceinline__ void for_each_row(const Load& load, const Use& use) const {
    for_each_loaded(first, step, end, load, use);
  }
  /// Every thread of the block must call it.
  template <typename T>
  [[nodiscard]] __device__ __forceinline__ Pair<T> sum(Pair<T> own) const {
    return sum_over(own, lanes, tile);
  }
};

/// All threads of a block make the same number of calls of body(part).
template <unsigned Width, typename Body>
__attribute__((flatten)) __device__ __forceinline__ void for_each_part(const ColumnSplit& split,
                                                                       const Body& body) {
  const unsigned columns = split.columns / Width;
  const unsigned lanes = kThreads / split.tile;
  const unsigned lane = threadIdx.x / split.tile;
  const unsigned tiles = (columns + split.tile - 1) / split.tile;
  for (unsigned part = blockIdx.x; part < tiles * split.slices; part += gridDim.x) {
    const unsigned slice = part / tiles;
    const unsigned column = part % tiles * split.tile + threadIdx.x % split.tile;
    const bool inside = column < columns;
    body(ColumnPart{Wide{slice} * lanes + lane, Wide{split.slices} * lanes, inside ? split.rows : 0,
                    inside ? column : 0, columns, slice, lanes, split.tile, inside && lane == 0});
  }
}

template <unsigned Width>
__device__ __forceinline__ Pair<Pack<Width>> sum_squares(Reals x, const ColumnPart& part) {
  Pair<Pack<Width>> sums{};
  part.for_each_row([&](Wide row) { return load<Width>(x, part.index(row)); },
                    [&](Wide, Pack<Width> values) {
#pragma unroll
                      for (unsigned k = 0; k < Width; ++k) {
                        const bool huge = math::abs(values.at[k]) > 0x1p40F;
                        const float value = huge ? values.at[k] * kShrink : values.at[k];
                        sums.first.at[k] += huge ? 0.0F : value * value;
                        sums.second.at[k] += huge ? value * value : 0.0F;
                      }
                    });
  return sums;
}

/// Each form is its own loop, with no branch between its loads.
template <Terms Kind, bool Masks, unsigned Width>
__device__ __forceinline__ Pair<Pack<Width>> sum_terms(const SumColumns& a,
                                                       const ColumnPart& part) {
  struct Row {
    Pack<Width> x, relu_output, input;
    Pack<2> statistics;
  };
  Pack<Width> mean{};
  Pack<Width> inverse{};
  if constexpr (Kind == Terms::by_column) {
    mean = load<Width>(a.statistics, part.column);
    inverse = load<Width>(a.statistics, part.columns + part.column);
  }
  Pair<Pack<Width>> sums{};
  part.for_each_row(
      [&](Wide row) {
        Row loaded{};
        loaded.x = load<Width>(a.x, part.index(row));
        if constexpr (Masks) loaded.relu_output = load<Width>(a.relu_output, part.index(row));
        if constexpr (Kind != Terms::plain) loaded.input = load<Width>(a.input, part.index(row));
        if constexpr (Kind == Terms::by_row) loaded.statistics = load<2>(a.statistics, row);
        return loaded;
      },
      [&](Wide row, const Row& loaded) {
        Pack<Width> x = loaded.x;
        if constexpr (Masks) {
          x = pack_of<Width>([&](unsigned k) {
            return math::activate_backward(Activation::relu, x.at[k], loaded.relu_output.at[k]);
          });
          store(a.masked, part.index(row), x);
        }
        if constexpr (Kind == Terms::by_row) {
          mean = filled<Width>(loaded.statistics.at[0]);
          inverse = filled<Width>(loaded.statistics.at[1]);
        }
        sums.first += x;
        if constexpr (Kind != Terms::plain) sums.second += x * (loaded.input - mean) * inverse;
      });
  return sums;
}

template <unsigned Width>
__device__ __forceinline__ Pair<Pack<Width>> sum_rows(const SumColumns& a, const ColumnPart& part) {
  if (a.terms == Terms::squares) return sum_squares<Width>(a.x, part);
  if (a.terms == Terms::by_row) return sum_terms<Terms::by_row, false, Width>(a, part);
  if (a.terms == Terms::plain) {
    return a.masked ? sum_terms<Terms::plain, true, Width>(a, part)
                    : sum_terms<Terms::plain, false, Width>(a, part);
  }
  return a.masked ? sum_terms<Terms::by_column, true, Width>(a, part)
                  : sum_terms<Terms::by_column, false, Width>(a, part);
}

template <unsigned Width>
__device__ __forceinline__ void store_sum(float* to, Wide at, Pack<Width> sum, bool accumulate) {
  if (to != nullptr) store(to, at, accumulate ? sum + load<Width>(to, at) : sum);
}

GPURUN_VECTOR_KERNEL(sum_columns, SumColumns) {
  for_each_part<Width>(a.split, [&](const ColumnPart& part) {
    const Pair<Pack<Width>> sums = part.sum(sum_rows<Width>(a, part));
    if (!part.leads) return;
    store_sum(a.first, part.index(part.slice), sums.first, a.accumulate);
    store_sum(a.second, part.index(part.slice), sums.second, a.accumulate);
  });
}

GPURUN_KERNEL(finish_sums, FinishSums) {
  const float* second_slices = a.second_slices != nullptr ? a.second_slices : a.first_slices;
  for_each_part<1>(a.split, [&](const ColumnPart& part) {
    Pair<float> sums{};
    part.for_each_row(
        [&](Wide row) {
          return Pair<float>{a.first_slices[part.index(row)], second_slices[part.index(row)]};
        },
        [&](Wide, Pair<float> slice) {
          sums = {sums.first + slice.first, sums.second + slice.second};
        });
    sums = part.sum(sums);
    if (!part.leads) return;
    store_sum<1>(a.first, part.column, {{sums.first}}, a.accumulate);
    store_sum<1>(a.second, part.column, {{sums.second}}, a.accumulate);
    if (a.squares != nullptr) {
      constexpr double kGrow = 1 / (double{kShrink} * double{kShrink});
      *a.squares = sums.first + sums.second * kGrow + (a.accumulate ? *a.squares : 0.0);
    }
    if (a.sums == nullptr) return;
    a.sums[part.column] = sums.first;
    a.sums[part.columns + part.column] = sums.second;
    if (part.column == 0) a.sums[2 * Wide{part.columns}] = a.cells;
  });
}

}  // namespace gpurun::kernel
