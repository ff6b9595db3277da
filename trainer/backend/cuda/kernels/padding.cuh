#pragma once

#include "trainer/backend/cuda/kernels/attention_arguments.h"
#include "trainer/backend/cuda/kernels/packs.cuh"
#include "trainer/backend/cuda/kernels/threads.cuh"

namespace gpurun::kernel {

GPURUN_KERNEL(row_lengths, RowLengths) {
  for_each(a.rows, [&](unsigned row) {
    const unsigned length = a.offsets != nullptr ? a.offsets[row + 1] - a.offsets[row] : 0;
    a.lengths[row] = length > 0 ? length : 1;
  });
}

GPURUN_VECTOR_KERNEL(pad_rows, PadRows) {
  const auto packed_at = [&](unsigned token, unsigned column) {
    return (a.packed.first + token * a.packed.stride + column) / Width;
  };
  const unsigned packs = a.padded_size / Width;
  for_each(a.rows * a.heads * a.length * packs, [&](unsigned i) {
    const unsigned line = i / packs;
    const unsigned matrix = line / a.length;
    const unsigned row = matrix / a.heads;
    const unsigned token = a.offsets[row] + line % a.length;
    const unsigned column = i % packs * Width;
    const bool exists = token < a.offsets[row + 1] && column < a.size;
    const unsigned at = packed_at(token, matrix % a.heads * a.size + column);
    if (!a.back) {
      store(a.padded, i, exists ? load<Width>(a.packed.tensor, at) : Pack<Width>{});
    } else if (exists) {
      store(a.packed.tensor, at, load<Width>(a.padded, i));
    }
  });
  if (!a.back) return;
  const unsigned used = a.offsets[a.rows];
  if (used >= a.tokens) return;
  const unsigned width = a.heads * a.size / Width;
  for_each((a.tokens - used) * width, [&](unsigned i) {
    store(a.packed.tensor, packed_at(used + i / width, i % width * Width), Pack<Width>{});
  });
}

}  // namespace gpurun::kernel
