#include <array>

#include "trainer/backend/arithmetic/activations.h"
#include "trainer/backend/arithmetic/bfloat16.h"
#include "trainer/backend/cpu/chains.h"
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

template <auto Convert, typename From, typename To>
Task conversion(const From* x, To* y, Index count) {
  return [=](const Batch&) {
    parallel_for(count, 1, [=](Index begin, Index end) {
#pragma omp simd
      for (Index i = begin; i < end; ++i) y[i] = Convert(x[i]);
    });
  };
}

Task in_parallel(LeadIn work, Index count) {
  return [work = std::move(work), count](const Batch&) {
    const int parts = threads_for(count);
    for_each_part(parts, [&](int part) { work(count * part / parts, count * (part + 1) / parts); });
  };
}

}  // namespace

LeadIn lead_in_of(const op::Activate& o, const Binding& binding) {
  return [kind = o.activation, x = binding.at(o.x), addend = binding.at(o.addend),
          y = binding.at(o.y)](Index first, Index last) {
    with_activation(kind, [=](auto activation) {
      with_constant<false, true>(addend != nullptr, [=](auto adds) {
        const auto loop = [=](Index begin, Index end) {
#pragma omp simd
          for (Index i = begin; i < end; ++i)
            y[i] = math::activate(activation, adds ? x[i] + addend[i] : x[i]);
        };
        vectorized(loop, first, last);
      });
    });
  };
}

LeadIn lead_in_of(const op::ActivateBackward& o, const Binding& binding, const LeadIn& lead_in) {
  return [kind = o.activation, lead_in, dy = binding.at(o.dy), saved = binding.at(o.saved),
          dx = binding.at(o.dx)](Index first, Index last) {
    with_activation(kind, [&](auto activation) {
      const auto loop = [activation, dy = dy, saved = saved, dx = dx](Index begin, Index end) {
#pragma omp simd
        for (Index i = begin; i < end; ++i)
          dx[i] = math::activate_backward(activation, dy[i], saved[i]);
      };
      for_each_led_block(lead_in, first, last, 1,
                         [&](Index begin, Index end) { vectorized(loop, begin, end); });
    });
  };
}

Task make_task(const op::Activate& o, const Binding& binding) {
  const Index count = binding.program[o.y].count;
  if (binding.program[o.y].dtype == DType::bf16)
    return conversion<math::to_bfloat16>(binding.at(o.x), binding.at<std::uint16_t>(o.y), count);
  if (binding.program[o.x].dtype == DType::bf16)
    return conversion<math::from_bfloat16>(binding.at<std::uint16_t>(o.x), binding.at(o.y), count);
  return in_parallel(lead_in_of(o, binding), count);
}

Task make_task(const op::ActivateBackward& o, const Binding& binding, const LeadIn& lead_in) {
  return in_parallel(lead_in_of(o, binding, lead_in), binding.program[o.dx].count);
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
