#pragma once

#include "trainer/backend/cuda/kernels/packs.cuh"
#include "trainer/backend/cuda/kernels/threads.cuh"
#include "trainer/backend/cuda/kernels/windows.cuh"

namespace gpurun::kernel {

/// The first tap of an output's window that lies over the input, and the one after the last.
__device__ __forceinline__ Pair<int> taps_inside(const WindowAxis& slide, int output) {
  const int start = output * slide.stride - slide.pad;
  return {start < 0 ? -start : 0,
          slide.input - start < slide.size ? slide.input - start : slide.size};
}

GPURUN_VECTOR_KERNEL(pool, Pool) {
  const WindowAxis down = a.window.height;
  const WindowAxis across = a.window.width;
  const unsigned columns = a.window.channels / Width;
  const float gain = a.max ? 1.0F : 1.0F / static_cast<float>(down.size * across.size);
  const unsigned cells = a.window.rows * static_cast<unsigned>(down.output * across.output);
  for_each(cells * columns, [&](unsigned at) {
    const Cell out = cell_at(at / columns, down.output, across.output);
    const Cell corner{out.row, out.i * down.stride - down.pad, out.j * across.stride - across.pad};
    const Pair<int> lines = taps_inside(down, out.i);
    const Pair<int> taps = taps_inside(across, out.j);
    Pack<Width> result{};
    Pack<Width, int> chosen = pack_of<Width>([](unsigned) { return -1; });
    for (int r = lines.first; r < lines.second; ++r) {
      for_each_loaded(
          taps.first, 1, taps.second,
          [&](int s) {
            const Cell in{out.row, corner.i + r, corner.j + s};
            return load<Width>(a.x, index_of(in, down.input, across.input, columns) + at % columns);
          },
          [&](int s, Pack<Width> values) {
#pragma unroll
            for (unsigned k = 0; k < Width; ++k) {
              float& held = result.at[k];
              if (!a.max) {
                held += values.at[k];
              } else if (chosen.at[k] < 0 || (!(values.at[k] <= held) && held == held)) {
                held = values.at[k];  // The first NaN stays.
                chosen.at[k] = r * across.size + s;
              }
            }
          });
    }
    store(a.y, at, result * filled<Width>(gain));
    if (a.choice != nullptr) store(a.choice, at, chosen);
  });
}

/// The first and last output whose window holds an input cell.
__device__ __forceinline__ Pair<int> outputs_over(const WindowAxis& slide, int input) {
  const int cell = input + slide.pad;
  const int last = cell / slide.stride;
  return {cell < slide.size ? 0 : (cell - slide.size) / slide.stride + 1,
          last < slide.output ? last : slide.output - 1};
}

/// Each input cell gathers from the outputs that it fed, so no two threads add to one value.
GPURUN_VECTOR_KERNEL(pool_backward, PoolBackward) {
  const WindowAxis down = a.window.height;
  const WindowAxis across = a.window.width;
  const unsigned columns = a.window.channels / Width;
  const bool max = a.choice != nullptr;
  const float gain = max ? 1.0F : 1.0F / static_cast<float>(down.size * across.size);
  const unsigned cells = a.window.rows * static_cast<unsigned>(down.input * across.input);
  for_each(cells * columns, [&](unsigned at) {
    const Cell in = cell_at(at / columns, down.input, across.input);
    const Pair<int> lines = outputs_over(down, in.i);
    const Pair<int> outputs = outputs_over(across, in.j);
    Pack<Width> sum{};
    for (int p = lines.first; p <= lines.second; ++p) {
      for (int q = outputs.first; q <= outputs.second; ++q) {
        const unsigned from =
            index_of({in.row, p, q}, down.output, across.output, columns) + at % columns;
        const int line = in.i + down.pad - p * down.stride;
        const int tap = line * across.size + in.j + across.pad - q * across.stride;
        const Pack<Width, int> chosen = max ? load<Width>(a.choice, from) : Pack<Width, int>{};
        const Pack<Width> dy = load<Width>(a.dy, from);
        sum += pack_of<Width>(
            [&](unsigned k) { return !max || chosen.at[k] == tap ? dy.at[k] : 0.0F; });
      }
    }
    store(a.dx, at, sum * filled<Width>(gain));
  });
}

}  // namespace gpurun::kernel
