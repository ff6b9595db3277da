#include "trainer/backend/arithmetic/batch_norm.h"
#include "trainer/backend/cpu/sums.h"
#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {
namespace {

void normalize_cell(Index channels, float epsilon, bool centered, const float* x,
                    const float* scale, const float* shift, float* y, float* statistics) {
  double sum = 0;
  double squares = 0;
#pragma omp simd reduction(+ : sum, squares)
  for (Index c = 0; c < channels; ++c) {
    const double value = x[c];
    sum += value;
    squares += value * value;
  }
  const double exact_mean = centered ? sum / static_cast<double>(channels) : 0;
  const double variance = squares / static_cast<double>(channels) - exact_mean * exact_mean;
  const auto mean = static_cast<float>(exact_mean);
  const float inverse = math::inverse_deviation(variance < 0 ? 0 : variance, epsilon);
  if (shift != nullptr) {
#pragma omp simd
    for (Index c = 0; c < channels; ++c) y[c] = (x[c] - mean) * inverse * scale[c] + shift[c];
  } else {
#pragma omp simd
    for (Index c = 0; c < channels; ++c) y[c] = (x[c] - mean) * inverse * scale[c];
  }
  statistics[0] = mean;
  statistics[1] = inverse;
}

void cell_gradient(Index channels, bool centered, const float* x, const float* dy,
                   const float* scale, const float* statistics, float* dx) {
  const float mean = statistics[0];
  const float inverse = statistics[1];
  float level = 0;
  float slope = 0;
#pragma omp simd reduction(+ : level, slope)
  for (Index c = 0; c < channels; ++c) {
    level += dy[c] * scale[c];
    slope += dy[c] * scale[c] * (x[c] - mean);
  }
  level = centered ? level / static_cast<float>(channels) : 0;
  slope *= inverse * inverse / static_cast<float>(channels);
#pragma omp simd
  for (Index c = 0; c < channels; ++c) {
    dx[c] = (dy[c] * scale[c] - level - (x[c] - mean) * slope) * inverse;
  }
}

}  // namespace

Task make_task(const op::LayerNorm& o, const Binding& binding) {
  const float* x = binding.at(o.x);
  const float* scale = binding.at(o.scale);
  const float* shift = binding.at(o.shift);
  float* y = binding.at(o.y);
  float* statistics = binding.at(o.statistics);
  return [=](const Batch&) {
    parallel_for(o.cells, 2 * o.channels, [=](Index begin, Index end) {
      for (Index cell = begin; cell < end; ++cell) {
        const Index at = cell * o.channels;
        normalize_cell(o.channels, o.epsilon, o.centered, x + at, scale, shift, y + at,
                       statistics + 2 * cell);
      }
    });
  };
}

Task make_task(const op::LayerNormBackward& o, const Binding& binding) {
  const float* x = binding.at(o.x);
  const float* dy = binding.at(o.dy);
  const float* statistics = binding.at(o.statistics);
  const float* scale = binding.at(o.scale);
  float* dx = binding.at(o.dx);
  float* dscale = binding.at(o.dscale);
  float* dshift = binding.at(o.dshift);
  const Sums sums(binding.workspace, 2 * o.channels);
  const auto backward = [=](Index begin, Index end, double* own) {
    for (Index cell = begin; cell < end; ++cell) {
      const Index at = cell * o.channels;
      cell_gradient(o.channels, o.centered, x + at, dy + at, scale, statistics + 2 * cell, dx + at);
    }
    add_columns<2>(begin, end, o.channels, own, [=](Index cell, Index c) {
      const Index at = cell * o.channels + c;
      const float normalised = (x[at] - statistics[2 * cell]) * statistics[2 * cell + 1];
      return Terms<float>{dy[at], dy[at] * normalised};
    });
  };
  return [=](const Batch&) {
    const double* total = sums.collect(o.cells, 3 * o.channels, backward);
    store_sums(total, o.channels, o.accumulate, dshift);
    store_sums(total + o.channels, o.channels, o.accumulate, dscale);
  };
}

}  // namespace gpurun::cpu
