#include <array>

#include "trainer/backend/arithmetic/activations.h"
#include "trainer/backend/cpu/dropout_bits.h"
#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/tasks.h"
#include "trainer/backend/dropout_mask.h"
#include "trainer/backend/packed_rows.h"

namespace gpurun::cpu {
namespace {

template <typename Body>
void with_activation(Activation activation, const Body& body) {
  using enum Activation;
  with_constant<none, relu, leaky_relu, gelu, silu, tanh, sigmoid, gelu_tanh>(activation, body);
}

void drop_row(const op::Dropout& o, const StepParams& params, unsigned row, unsigned place,
              const float* x, float* y) {
  const float gain = 1.0F / (1.0F - o.rate);
  std::array<unsigned, std::size_t{8} * kDropoutBlock> bits;
  for (Index start = 0; start < o.width; start += std::ssize(bits)) {
    const unsigned first_group =
        first_group_of(place, static_cast<unsigned>(o.width)) + static_cast<unsigned>(start / 4);
    const Index count = std::min<Index>(std::ssize(bits), o.width - start);
    draw_dropout_bits(params, o.layer, row, first_group,
                      std::span(bits).first(round_up(count, kDropoutBlock)));
#pragma omp simd
    for (Index i = 0; i < count; ++i) {
      const float kept = x[start + i] * gain;
      y[start + i] = dropout_keeps(bits[i], o.rate) ? kept : 0.0F;
    }
  }
}

}  // namespace

Task make_task(const op::Activate& o, const Binding& binding) {
  const float* x = binding.at(o.x);
  const float* addend = binding.at(o.addend);
  float* y = binding.at(o.y);
  const Index count = binding.program[o.y].count;
  return [=](const Batch&) {
    with_activation(o.activation, [=](auto activation) {
      with_constant<false, true>(addend != nullptr, [=](auto adds) {
        parallel_for(count, 1, [=](Index begin, Index end) {
#pragma omp simd
          for (Index i = begin; i < end; ++i) {
            y[i] = math::activate(activation, adds ? x[i] + addend[i] : x[i]);
          }
        });
      });
    });
  };
}

Task make_task(const op::ActivateBackward& o, const Binding& binding) {
  const float* dy = binding.at(o.dy);
  const float* saved = binding.at(o.saved);
  float* dx = binding.at(o.dx);
  const Index count = binding.program[o.dx].count;
  return [=](const Batch&) {
    with_activation(o.activation, [=](auto activation) {
      parallel_for(count, 1, [=](Index begin, Index end) {
#pragma omp simd
        for (Index i = begin; i < end; ++i) {
          dx[i] = math::activate_backward(activation, dy[i], saved[i]);
        }
      });
    });
  };
}

Task make_task(const op::Multiply& o, const Binding& binding) {
  const float* a = binding.at(o.a);
  const float* b = binding.at(o.b);
  float* y = binding.at(o.y);
  return [=, gain = o.gain, count = binding.program[o.y].count](const Batch&) {
    with_constant<false, true>(b != nullptr, [=](auto has_two) {
      parallel_for(count, 1, [=](Index begin, Index end) {
#pragma omp simd
        for (Index i = begin; i < end; ++i) y[i] = gain * (has_two ? a[i] * b[i] : a[i]);
      });
    });
  };
}

Task make_task(const op::Rotate& o, const Binding& binding) {
  const float* x = binding.at(o.x);
  const auto* positions = binding.at<std::int32_t>(o.positions);
  const float* table = binding.at(o.table);
  float* y = binding.at(o.y);
  return [=, half = o.head_size / 2, sign = o.backward ? -1.0F : 1.0F](const Batch&) {
    parallel_for(o.tokens * o.heads, o.head_size, [=](Index begin, Index end) {
      for (Index head = begin; head < end; ++head) {
        const float* turn = table + positions[head / o.heads] * o.head_size;
        const Index at = head * o.head_size;
#pragma omp simd
        for (Index i = 0; i < half; ++i) {
          const float first = x[at + i];
          const float second = x[at + half + i];
          y[at + i] = first * turn[i] - second * sign * turn[half + i];
          y[at + half + i] = second * turn[i] + first * sign * turn[half + i];
        }
      }
    });
  };
}

Task make_task(const op::Dropout& o, const Binding& binding) {
  const float* x = binding.at(o.x);
  float* y = binding.at(o.y);
  const auto* offsets = binding.at<unsigned>(o.offsets);
  return [=](const Batch& batch) {
    parallel_for(o.rows, 4 * o.width, [=, params = batch.params](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        auto row = static_cast<unsigned>(i);
        unsigned place = 0;
        if (offsets != nullptr) {
          row = row_of_token(offsets, static_cast<unsigned>(o.sequences), row);
          place = static_cast<unsigned>(i) - offsets[row];
        }
        drop_row(o, params, row, place, x + i * o.width, y + i * o.width);
      }
    });
  };
}

}  // namespace gpurun::cpu
