#pragma once

#include "trainer/backend/arithmetic/batch_norm.h"
#include "trainer/backend/cuda/kernels/sums.cuh"

// Only the kernels that work on a few values for each channel use doubles.
namespace gpurun::kernel {

template <unsigned Width>
using Moments = Centred<Pack<Width>>;

template <unsigned Width>
__device__ __forceinline__ Moments<Width> centred_at(const Moments<Width>& m, Pack<Width> centre) {
  const Pack<Width> shift = m.centre - centre;
  const Pack<Width> sum = m.sum + m.count * shift;
  return {m.count, centre, sum, m.squares + shift * (m.sum + sum)};
}

/// The moments of all threads that share a column, about their mean.
template <unsigned Width>
__device__ __forceinline__ Moments<Width> merged(const Moments<Width>& own,
                                                 const ColumnPart& part) {
  using Both = Pair<Pack<Width>>;
  const Both plain = part.sum(Both{own.count, own.count * own.centre + own.sum});
  const float count = plain.first.at[0];
  const Pack<Width> mean = plain.second * filled<Width>(count > 0 ? 1 / count : 0);
  const Moments<Width> moved = centred_at(own, mean);
  const Both sums = part.sum(Both{moved.sum, moved.squares});
  return {plain.first, mean, sums.first, sums.second};
}

/// A thread's first value is its centre.
GPURUN_VECTOR_KERNEL(sum_moments, SumMoments) {
  for_each_part<Width>(a.split, [&](const ColumnPart& part) {
    Moments<Width> own{};
    float count = 0;
    part.for_each_row([&](Wide row) { return load<Width>(a.x, part.index(row)); },
                      [&](Wide row, Pack<Width> x) {
                        if (row == part.first) own.centre = x;
                        count += 1;
                        own.sum += x - own.centre;
                        own.squares += (x - own.centre) * (x - own.centre);
                      });
    own.count = filled<Width>(count);
    const Moments<Width> all = merged(own, part);
    if (!part.leads) return;
#pragma unroll
    for (unsigned k = 0; k < Width; ++k) {
      a.slices[part.index(part.slice) * Width + k] = {all.count.at[k], all.centre.at[k],
                                                      all.sum.at[k], all.squares.at[k]};
    }
  });
}

GPURUN_KERNEL(finish_moments, FinishMoments) {
  for_each_part<1>(a.split, [&](const ColumnPart& part) {
    Moments<1> own{};
    part.for_each_row([&](Wide row) { return a.slices[part.index(row)]; },
                      [&](Wide row, const Centred<float>& m) {
                        if (row == part.first) own.centre = {{m.centre}};
                        const Moments<1> moved = centred_at<1>(
                            {{{m.count}}, {{m.centre}}, {{m.sum}}, {{m.squares}}}, own.centre);
                        own.count += moved.count;
                        own.sum += moved.sum;
                        own.squares += moved.squares;
                      });
    const Moments<1> all = merged(own, part);
    if (!part.leads) return;
    const unsigned channel = part.column;
    const double cells = a.cells;
    const double centre = all.centre.at[0];
    const double sum = all.sum.at[0] + cells * centre;
    const double squares = all.squares.at[0] + centre * (all.sum.at[0] + sum);
    a.sums[channel] = sum;
    a.sums[part.columns + channel] = squares;
    if (channel == 0) a.sums[2 * Wide{part.columns}] = cells;
    if (a.then.statistics == nullptr) return;
    math::channel_statistics(channel, part.columns, {sum, squares, cells}, a.then.running_mean,
                             a.then.running_variance, a.then.statistics, a.then.epsilon);
  });
}

GPURUN_KERNEL(batch_statistics, Statistics) {
  for_each(a.channels, [&](unsigned channel) {
    math::channel_statistics(channel, a.channels, math::sums_of(channel, a.channels, a.sums),
                             a.running_mean, a.running_variance, a.statistics, a.epsilon);
  });
}

GPURUN_VECTOR_KERNEL(normalize, Normalize) {
  const unsigned columns = a.channels / Width;
  for_each_column(columns, [&](unsigned column, unsigned first, unsigned step) {
    const Pack<Width> mean = load<Width>(a.statistics, column);
    const Pack<Width> gain =
        load<Width>(a.statistics, columns + column) * load<Width>(a.scale, column);
    const Pack<Width> shift = load<Width>(a.shift, column);
    for (unsigned cell = first; cell < a.cells; cell += step) {
      const unsigned at = cell * columns + column;
      const Pack<Width> x = load<Width>(a.x, at);
      const Pack<Width> addend = a.addend ? load<Width>(a.addend, at) : Pack<Width>{};
      const Pack<Width> y = (x - mean) * gain + shift + addend;
      store(a.y, at, a.relu ? relu(y) : y);
    }
  });
}

/// A double as the nearest float, by integer arithmetic: even a conversion takes the slow fp64
/// unit. What is too small for a normal float gives 0, and what is too large NaN.
__device__ __forceinline__ float float_of(const double* value) {
  const Wide bits = *reinterpret_cast<const Wide*>(value);
  constexpr Wide kBiases = Wide{1023 - 127} << 23U;
  const Wide size = ((bits << 1U >> 1U) + (Wide{1} << 28U)) >> 29U;
  if (size < kBiases + 0x800000U) return 0;
  const unsigned sign = static_cast<unsigned>(bits >> 32U) & 0x80000000U;
  return math::same_bits<float>(
      size < kBiases + 0x7F800000U ? sign | static_cast<unsigned>(size - kBiases) : 0x7FC00000U);
}

GPURUN_VECTOR_KERNEL(normalize_backward, NormalizeBackward) {
  const unsigned columns = a.channels / Width;
  for_each_column(columns, [&](unsigned column, unsigned first, unsigned step) {
    const float share = 1.0F / float_of(a.sums + 2 * Wide{a.channels});
    const auto mean_of = [&](const double* sums) {
      return pack_of<Width>(
          [&](unsigned k) { return float_of(sums + (column * Width + k)) * share; });
    };
    const Pack<Width> mean = load<Width>(a.statistics, column);
    const Pack<Width> inverse = load<Width>(a.statistics, columns + column);
    const Pack<Width> gain = inverse * load<Width>(a.scale, column);
    const Pack<Width> level = mean_of(a.sums);
    const Pack<Width> slope = mean_of(a.sums + a.channels) * inverse;
    for (unsigned cell = first; cell < a.cells; cell += step) {
      const unsigned at = cell * columns + column;
      const Pack<Width> x = load<Width>(a.x, at);
      store(a.dx, at, (load<Width>(a.dy, at) - level - (x - mean) * slope) * gain);
    }
  });
}

}  // namespace gpurun::kernel
