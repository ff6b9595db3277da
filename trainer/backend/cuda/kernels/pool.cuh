#pragma once

#include "trainer/backend/cuda/kernels/threads.cuh"
#include "trainer/backend/cuda/kernels/windows.cuh"

namespace gpurun::kernel {

GPURUN_KERNEL(pool, Pool) {
  const Slide down = a.window.height;
  const Slide across = a.window.width;
  const unsigned channels = a.window.channels;
  for_each(a.window.rows * static_cast<unsigned>(down.output * across.output) * channels,
           [&](unsigned at) {
             const Cell out = cell_at(at / channels, down.output, across.output);
             float result = 0;
             int chosen = -1;
             for (int r = 0; r < down.size; ++r) {
               for (int s = 0; s < across.size; ++s) {
                 const Cell in{out.row, input_under(down, out.i, r), input_under(across, out.j, s)};
                 if (in.i < 0 || in.j < 0) continue;
                 const float value =
                     a.x[index_of(in, down.input, across.input, channels) + at % channels];
                 if (!a.max) {
                   result += value;
                 } else if (chosen < 0 ||
                            (!(value <= result) && result == result)) {  // The first NaN stays.
                   result = value;
                   chosen = r * across.size + s;
                 }
               }
             }
             a.y.store(at, a.max ? result
                                 : result * (1.0F / static_cast<float>(down.size * across.size)));
             if (a.choice != nullptr) a.choice[at] = chosen;
           });
}

/// The first and last output whose window holds an input cell.
__device__ __forceinline__ Pair<int> outputs_over(const Slide& slide, int input) {
  const int cell = input + slide.pad;
  const int last = cell / slide.stride;
  return {cell < slide.size ? 0 : (cell - slide.size) / slide.stride + 1,
          last < slide.output ? last : slide.output - 1};
}

/// Each input cell gathers from the outputs that it fed, so no two threads add to one value.
GPURUN_KERNEL(pool_backward, PoolBackward) {
  const Slide down = a.window.height;
  const Slide across = a.window.width;
  const unsigned channels = a.window.channels;
  const float gain =
      a.choice != nullptr ? 1.0F : 1.0F / static_cast<float>(down.size * across.size);
  for_each(a.window.rows * static_cast<unsigned>(down.input * across.input) * channels,
           [&](unsigned at) {
             const Cell in = cell_at(at / channels, down.input, across.input);
             const Pair<int> lines = outputs_over(down, in.i);
             const Pair<int> columns = outputs_over(across, in.j);
             float sum = 0;
             for (int p = lines.first; p <= lines.second; ++p) {
               for (int q = columns.first; q <= columns.second; ++q) {
                 const unsigned from =
                     index_of({in.row, p, q}, down.output, across.output, channels) + at % channels;
                 const int tap = (in.i - p * down.stride) * across.size + in.j - q * across.stride;
                 if (a.choice == nullptr || a.choice[from] == tap) sum += a.dy[from];
               }
             }
             a.dx.store(at, sum * gain);
           });
}

}  // namespace gpurun::kernel
