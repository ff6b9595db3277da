#pragma once

#include "trainer/backend/augment_offset.h"
#include "trainer/backend/cuda/kernels/threads.cuh"

namespace gpurun::kernel {

GPURUN_KERNEL(load_batch, LoadBatch) {
  const auto* rows = reinterpret_cast<const unsigned*>(a.feed + 1);
  const unsigned char* inputs = a.feed->inputs + a.offset;
  for_each(a.rows * a.width, [&](unsigned i) {
    const unsigned char* record = inputs + Wide{rows[i / a.width]} * a.record_bytes;
    unsigned column = i % a.width;
    if (const Augmentation& image = a.augmentation; image.flip || image.shift > 0) {
      const int pixel = static_cast<int>(column) / image.channels;
      const int source = source_pixel(image, augment_offset_of(image, a.feed->params, i / a.width),
                                      pixel / image.width, pixel % image.width);
      // An image has no slots, so what lies beyond its values is zero.
      column = source < 0 ? a.values : column + (source - pixel) * image.channels;
    }
    auto* words = static_cast<unsigned*>(a.x.data);
    if (column >= a.values) {
      const auto* slots = reinterpret_cast<const unsigned*>(record) + a.values;
      bool hot = false;
      for (unsigned slot = 0; slot < a.slots; ++slot) hot |= slots[slot] == column;
      a.x.store(i, hot ? 1.0F : 0.0F);
    } else if (a.value_bytes == 1) {
      a.x.store(i, static_cast<float>(record[column]) / 255.0F);
    } else if (a.value_bytes == 2) {
      words[i] = reinterpret_cast<const unsigned short*>(record)[column];
    } else if (a.x.bf16 != 0) {
      a.x.store(i, reinterpret_cast<const float*>(record)[column]);
    } else {
      words[i] = reinterpret_cast<const unsigned*>(record)[column];
    }
  });
  if (a.targets == nullptr) return;
  for_each(a.rows * a.target_count, [&](unsigned i) {
    a.targets[i] =
        a.feed->targets[Wide{rows[i / a.target_count]} * a.target_count + i % a.target_count];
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
