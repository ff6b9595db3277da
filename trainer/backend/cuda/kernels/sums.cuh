#pragma once

#include "trainer/backend/cuda/kernels/threads.cuh"

namespace gpurun::kernel {

/// Sums term(row) in doubles, over every `step`th row from `row` on. Rows are taken eight at a
/// time, so that their loads overlap; and since doubles are slow on most cards, terms that are
/// floats are first added up as such.
template <typename T, typename Term>
__device__ __forceinline__ Pair<double> sum_terms(Wide row, Wide step, Wide rows,
                                                  const Term& term) {
  constexpr unsigned kRun = 8;
  Pair<double> sum{0, 0};
  for (; row < rows; row += kRun * step) {
    Pair<T> run{0, 0};
    for (unsigned i = 0; i < kRun; ++i) {
      // Beyond the end it loads a row again, because a branch would hold back the later loads.
      const bool inside = row + i * step < rows;
      const Pair<T> terms = term(inside ? row + i * step : row);
      run.first += inside ? terms.first : 0;
      run.second += inside ? terms.second : 0;
    }
    sum.first += run.first;
    sum.second += run.second;
  }
  return sum;
}

/// One thread's part of a column.
__device__ __forceinline__ Pair<double> sum_rows(const SumColumns& a, unsigned column, Wide first,
                                                 Wide step) {
  if (a.terms == Terms::partial_sums) {
    return sum_terms<double>(first, step, a.rows, [&](Wide row) {
      return Pair<double>{a.partials[2 * row * a.columns + column],
                          a.partials[(2 * row + 1) * a.columns + column]};
    });
  }
  if (a.terms == Terms::moments) {
    return sum_terms<double>(first, step, a.rows, [&](Wide row) {
      const double value = a.x[row * a.columns + column];
      return Pair<double>{value, value * value};
    });
  }
  if (a.terms == Terms::plain) {
    return sum_terms<float>(first, step, a.rows, [&](Wide row) {
      return Pair<float>{a.x[row * a.columns + column], 0};
    });
  }
  const bool by_row = a.terms == Terms::by_row;
  return sum_terms<float>(first, step, a.rows, [&](Wide row) {
    const Wide at = row * a.columns + column;
    const float mean = a.statistics[by_row ? 2 * row : column];
    const float inverse = a.statistics[by_row ? 2 * row + 1 : a.columns + column];
    return Pair<float>{a.dy[at], a.dy[at] * (a.x[at] - mean) * inverse};
  });
}

__device__ __forceinline__ void store_rounded(float* to, unsigned column, double sum,
                                              bool accumulate) {
  if (to != nullptr) to[column] = static_cast<float>(sum) + (accumulate ? to[column] : 0.0F);
}

/// A block takes one tile of columns in one slice of the rows.
GPURUN_KERNEL(sum_columns, SumColumns) {
  const unsigned lanes = kThreads / a.tile;
  const unsigned lane = threadIdx.x / a.tile;
  const unsigned tiles = (a.columns + a.tile - 1) / a.tile;
  for (unsigned part = blockIdx.x; part < tiles * a.slices; part += gridDim.x) {
    const unsigned slice = part / tiles;
    const unsigned column = part % tiles * a.tile + threadIdx.x % a.tile;
    Pair<double> sum{0, 0};
    if (column < a.columns)
      sum = sum_rows(a, column, Wide{slice} * lanes + lane, Wide{a.slices} * lanes);
    sum = sum_over(sum, lanes, a.tile);
    if (lane != 0 || column >= a.columns) continue;
    if (a.slices > 1) {
      a.partials[2 * Wide{slice} * a.columns + column] = sum.first;
      a.partials[(2 * Wide{slice} + 1) * a.columns + column] = sum.second;
      continue;
    }
    store_rounded(a.first, column, sum.first, a.accumulate);
    store_rounded(a.second, column, sum.second, a.accumulate);
    if (a.exact_first != nullptr) a.exact_first[column] = sum.first;
    if (a.exact_second != nullptr) a.exact_second[column] = sum.second;
    if (a.count != nullptr && column == 0) *a.count = static_cast<double>(a.counted);
  }
}

}  // namespace gpurun::kernel
