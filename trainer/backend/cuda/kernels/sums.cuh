#pragma once

#include "trainer/backend/cuda/kernels/threads.cuh"

namespace gpurun::kernel {

/// One thread's part of a column: every `step`th row from `row` on.
__device__ inline Pair<double> sum_rows(const SumColumns& a, unsigned column, Wide row, Wide step) {
  Pair<double> exact{0, 0};
  if (a.terms == Terms::partial_sums) {
    for (; row < a.rows; row += step) {
      exact.first += a.partials[2 * row * a.columns + column];
      exact.second += a.partials[(2 * row + 1) * a.columns + column];
    }
  } else if (a.terms == Terms::moments) {
    for (; row < a.rows; row += step) {
      const double value = a.x[row * a.columns + column];
      exact.first += value;
      exact.second += value * value;
    }
  }
  // Doubles are slow on most cards, so the other terms are summed in floats, in short runs.
  constexpr unsigned kRun = 64;
  while (row < a.rows) {
    Pair<float> run{0, 0};
    for (unsigned taken = 0; taken < kRun && row < a.rows; ++taken, row += step) {
      const Wide at = row * a.columns + column;
      if (a.terms == Terms::plain) {
        run.first += a.x[at];
        continue;
      }
      const bool by_row = a.terms == Terms::by_row;
      const float mean = a.statistics[by_row ? 2 * row : column];
      const float inverse = a.statistics[by_row ? 2 * row + 1 : a.columns + column];
      run.first += a.dy[at];
      run.second += a.dy[at] * (a.x[at] - mean) * inverse;
    }
    exact.first += run.first;
    exact.second += run.second;
  }
  return exact;
}

__device__ inline void store_rounded(float* to, unsigned column, double sum, bool accumulate) {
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
