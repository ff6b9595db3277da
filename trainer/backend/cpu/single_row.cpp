#include "trainer/backend/cpu/single_row.h"

#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/widen.h"

namespace gpurun::cpu {
namespace {

/// Several streams from memory keep more of its lines on their way.
constexpr Index kStreams = 4;

template <typename Weight>
void add_dot_products(const float* a, const Weight* b, Index k, Index begin, Index end, float* c) {
  const Index apart = (end - begin) / kStreams;
  for (Index j = begin; j < begin + apart; ++j) {
    const Weight* line = b + j * k;
    const Index far = apart * k;
    float s0 = 0, s1 = 0, s2 = 0, s3 = 0;  // NOLINT(readability-isolate-declaration)
#pragma omp simd reduction(+ : s0, s1, s2, s3)
    for (Index i = 0; i < k; ++i) {
      s0 += a[i] * widened(line[i]);
      s1 += a[i] * widened(line[far + i]);
      s2 += a[i] * widened(line[2 * far + i]);
      s3 += a[i] * widened(line[3 * far + i]);
    }
    c[j] += s0;
    c[j + apart] += s1;
    c[j + 2 * apart] += s2;
    c[j + 3 * apart] += s3;
  }
  for (Index j = begin + kStreams * apart; j < end; ++j) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index i = 0; i < k; ++i) sum += a[i] * widened(b[j * k + i]);
    c[j] += sum;
  }
}

void add_scaled_lines(const float* a, const float* b, Index k, Index n, Index begin, Index end,
                      float* c) {
  Index i = 0;
  for (; i + kStreams <= k; i += kStreams) {
    const float* line = b + i * n;
#pragma omp simd
    for (Index j = begin; j < end; ++j) {
      c[j] += a[i] * line[j] + a[i + 1] * line[n + j] + a[i + 2] * line[2 * n + j] +
              a[i + 3] * line[3 * n + j];
    }
  }
  for (; i < k; ++i) {
#pragma omp simd
    for (Index j = begin; j < end; ++j) c[j] += a[i] * b[i * n + j];
  }
}

}  // namespace

bool is_single_row(const op::Matmul& o) {
  constexpr Index kLeastWeights = 1 << 16;
  return o.m == 1 && !o.relu && o.n * o.k >= kLeastWeights;
}

Task single_row_task(const op::Matmul& o, const Binding& binding) {
  return by_type_of(o.b, binding, [&]<typename Weight>(const Weight* b) -> Task {
    return
        [o, b, a = binding.at(o.a), bias = binding.at(o.bias), c = binding.at(o.c)](const Batch&) {
          parallel_for(o.n, o.k, [=](Index begin, Index end) {
            for (Index j = begin; j < end && !o.accumulate; ++j)
              c[j] = bias != nullptr ? bias[j] : 0.0F;
            if (o.transpose_b) {
              add_dot_products(a, b, o.k, begin, end, c);
            } else if constexpr (std::is_same_v<Weight, float>) {
              add_scaled_lines(a, b, o.k, o.n, begin, end, c);
            }
          });
        };
  });
}

}  // namespace gpurun::cpu
