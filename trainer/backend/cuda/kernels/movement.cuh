#pragma once

#include "trainer/backend/cuda/kernels/packs.cuh"
#include "trainer/backend/cuda/kernels/threads.cuh"

namespace gpurun::kernel {

GPURUN_VECTOR_KERNEL(copy_rows, CopyRows) {
  const unsigned packs = a.width / Width;
  for_each(a.rows * packs, [&](unsigned i) {
    const unsigned row = i / packs;
    const auto pack_in = [&](const Rows& rows) {
      const unsigned line = rows.offsets != nullptr ? rows.offsets[row] : row;
      return (rows.first + rows.stride * line) / Width + i % packs;
    };
    store(a.to.tensor, pack_in(a.to), load<Width>(a.from.tensor, pack_in(a.from)));
  });
}

/// Through a tile in shared memory, so that both the loads and the stores coalesce.
GPURUN_KERNEL(transpose, Transpose) {
  constexpr unsigned kSide = 16;
  __shared__ float tile[kSide][kSide + 1];
  const unsigned across = (a.columns + kSide - 1) / kSide;
  const unsigned per_row = across * ((a.lines + kSide - 1) / kSide);
  const unsigned slow = threadIdx.x / kSide;
  const unsigned fast = threadIdx.x % kSide;
  for (unsigned t = blockIdx.x; t < a.rows * per_row; t += gridDim.x) {
    const unsigned start = t / per_row * a.lines * a.columns;
    const unsigned line = t % per_row / across * kSide;
    const unsigned column = t % across * kSide;
    if (line + slow < a.lines && column + fast < a.columns) {
      tile[slow][fast] = a.x[start + (line + slow) * a.columns + column + fast];
    }
    __syncthreads();
    if (column + slow < a.columns && line + fast < a.lines) {
      a.y.store(start + (column + slow) * a.lines + line + fast, tile[fast][slow]);
    }
    __syncthreads();
  }
}

}  // namespace gpurun::kernel
