#include "trainer/backend/arithmetic/batch_norm.h"

#include "trainer/backend/cpu/reduction.h"
#include "trainer/backend/cpu/sums.h"

namespace gpurun::cpu {

Reduction reduction_of(const op::Moments& o, const Binding& binding) {
  // In doubles throughout: the variance is the difference of these two sums.
  const auto term = [=, x = binding.at(o.x)](Index cell, Index c) {
    const double value = x[cell * o.channels + c];
    return Terms<double>{value, value * value};
  };
  const auto store = [=, result = binding.at<double>(o.sums)](const double* totals) {
    std::copy_n(totals, 2 * o.channels, result);
    result[2 * o.channels] = static_cast<double>(o.cells);
  };
  return {o.cells, o.channels, 2 * o.channels, column_adder<2>(o.channels, term), store};
}

Task make_task(const op::Statistics& o, const Binding& binding) {
  const auto* sums = binding.at<double>(o.sums);
  float* mean = binding.at(o.running_mean);
  float* variance = binding.at(o.running_variance);
  float* statistics = binding.at(o.statistics);
  return [=](const Batch&) {
    for (Index c = 0; c < o.channels; ++c) {
      math::channel_statistics(c, o.channels, math::sums_of(c, o.channels, sums), mean, variance,
                               statistics, o.epsilon);
    }
  };
}

Task make_task(const op::Normalize& o, const Binding& binding) {
  const float* x = binding.at(o.x);
  const float* mean = binding.at(o.statistics);
  const float* inverse = mean + o.channels;
  const float* scale = binding.at(o.scale);
  const float* shift = binding.at(o.shift);
  const float* addend = binding.at(o.addend);
  float* y = binding.at(o.y);
  return [=](const Batch&) {
    with_constant<false, true>(addend != nullptr, [=](auto adds) {
      parallel_for(o.cells, o.channels, [=](Index begin, Index end) {
        const float floor = o.relu ? 0.0F : -__builtin_inff();
        for (Index at = begin * o.channels; at < end * o.channels; at += o.channels) {
#pragma omp simd
          for (Index c = 0; c < o.channels; ++c) {
            float value = (x[at + c] - mean[c]) * inverse[c] * scale[c] + shift[c];
            if (adds) value += addend[at + c];
            y[at + c] = value < floor ? floor : value;
          }
        }
      });
    });
  };
}

Reduction reduction_of(const op::GradientMoments& o, const Binding& binding) {
  const float* x = binding.at(o.x);
  const float* dy = binding.at(o.dy);
  const float* mean = binding.at(o.statistics);
  const float* inverse = mean + o.channels;
  auto* result = binding.at<double>(o.sums);
  float* dscale = binding.at(o.dscale);
  float* dshift = binding.at(o.dshift);
  const auto term = [=](Index cell, Index c) {
    const Index at = cell * o.channels + c;
    return Terms<float>{dy[at], dy[at] * (x[at] - mean[c]) * inverse[c]};
  };
  const auto store = [=](const double* totals) {
    std::copy_n(totals, 2 * o.channels, result);
    result[2 * o.channels] = static_cast<double>(o.cells);
    store_sums(totals, o.channels, o.accumulate, dshift);
    store_sums(totals + o.channels, o.channels, o.accumulate, dscale);
  };
  return {o.cells, o.channels, 2 * o.channels, column_adder<2>(o.channels, term), store};
}

Task make_task(const op::NormalizeBackward& o, const Binding& binding) {
  const float* x = binding.at(o.x);
  const float* dy = binding.at(o.dy);
  const float* mean = binding.at(o.statistics);
  const float* inverse = mean + o.channels;
  const float* scale = binding.at(o.scale);
  const auto* sums = binding.at<double>(o.sums);
  float* dx = binding.at(o.dx);
  binding.workspace.reserve(2 * o.channels * Index{sizeof(float)});
  return [=, &workspace = binding.workspace](const Batch&) {
    auto* mean_dy = workspace.data<float>();
    float* slope = mean_dy + o.channels;
    const double share = 1 / sums[2 * o.channels];
#pragma omp simd
    for (Index c = 0; c < o.channels; ++c) {
      mean_dy[c] = static_cast<float>(sums[c] * share);
      slope[c] = static_cast<float>(sums[o.channels + c] * share) * inverse[c];
    }
    parallel_for(o.cells, o.channels, [=](Index begin, Index end) {
      for (Index at = begin * o.channels; at < end * o.channels; at += o.channels) {
#pragma omp simd
        for (Index c = 0; c < o.channels; ++c) {
          const float centred = dy[at + c] - mean_dy[c] - (x[at + c] - mean[c]) * slope[c];
          dx[at + c] = centred * inverse[c] * scale[c];
        }
      }
    });
  };
}

}  // namespace gpurun::cpu
