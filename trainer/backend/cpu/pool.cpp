#include "trainer/backend/cpu/pool.h"

#include <array>
#include <vector>

#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/sparse_gradient.h"
#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {
namespace {

using op::PoolKind;

/// For each input cell, the outputs whose window holds it.
std::vector<CellRange> covering(const WindowAxis& slide) {
  std::vector<CellRange> ranges;
  for (Index cell = slide.pad; cell < slide.input + slide.pad; ++cell) {
    ranges.push_back({cell < slide.size ? 0 : (cell - slide.size) / slide.stride + 1,
                      std::min(cell / slide.stride + 1, slide.output)});
  }
  return ranges;
}

/// One block of channels of one output cell. `x` points at that block in the row's first cell.
template <int Lanes>
void average_block(const Window& window, CellRange down, CellRange across, const float* x,
                   float* y) {
  std::array<float, Lanes> sum{};
  for (Index i = down.begin; i < down.end; ++i) {
    for (Index j = across.begin; j < across.end; ++j) {
      const float* cell = x + (i * window.width.input + j) * window.channels;
#pragma omp simd
      for (int lane = 0; lane < Lanes; ++lane) sum[lane] += cell[lane];
    }
  }
  const float gain = 1.0F / static_cast<float>(window.taps());
#pragma omp simd
  for (int lane = 0; lane < Lanes; ++lane) y[lane] = sum[lane] * gain;
}

/// An input cell, counted from the start of the padding, and the outputs that it fed.
struct Source {
  Index i, j;
  CellRange down, across;
};

/// One block of channels of one input cell. Gathering writes each cell once and needs no zeroing.
/// `first` is the index of that block in the row's first output cell.
template <PoolKind Kind, int Lanes>
void unpool_block(const Window& window, const Source& source, Index first, const float* dy,
                  const std::int32_t* choice, float* dx) {
  std::array<float, Lanes> sum{};
  for (Index p = source.down.begin; p < source.down.end; ++p) {
    for (Index q = source.across.begin; q < source.across.end; ++q) {
      const Index at = first + (p * window.width.output + q) * window.channels;
      const auto tap =
          static_cast<std::int32_t>((source.i - p * window.height.stride) * window.width.size +
                                    source.j - q * window.width.stride);
#pragma omp simd
      for (int lane = 0; lane < Lanes; ++lane) {
        const float gradient = dy[at + lane];
        sum[lane] += Kind == PoolKind::average || choice[at + lane] == tap ? gradient : 0.0F;
      }
    }
  }
  const float gain = Kind == PoolKind::max ? 1.0F : 1.0F / static_cast<float>(window.taps());
#pragma omp simd
  for (int lane = 0; lane < Lanes; ++lane) dx[lane] = sum[lane] * gain;
}

void average(const Window& w, Index first, Index last, const float* x, float* y) {
  const auto lines = [=](Index begin, Index end) {
    for (Index line = begin; line < end; ++line) {
      const float* row = x + line / w.height.output * w.input_cells() * w.channels;
      const CellRange down = covered_by(w.height, line % w.height.output);
      for (Index q = 0; q < w.width.output; ++q) {
        const CellRange across = covered_by(w.width, q);
        for_each_block(w.channels, [&](auto lanes, Index channel, Index /*fresh*/) {
          const Index at = (line * w.width.output + q) * w.channels + channel;
          average_block<lanes>(w, down, across, row + channel, y + at);
        });
      }
    }
  };
  vectorized(lines, first, last);
}

template <PoolKind Kind>
void unpool(const Window& w, const CellRange* down, const CellRange* across, const float* dy,
            const std::int32_t* choice, float* dx) {
  parallel_for(w.rows * w.height.input, w.width.input * w.channels, [=](Index begin, Index end) {
    for (Index line = begin; line < end; ++line) {
      const Index row = line / w.height.input * w.output_cells() * w.channels;
      const Index i = line % w.height.input;
      for (Index j = 0; j < w.width.input; ++j) {
        const Source source{i + w.height.pad, j + w.width.pad, down[i], across[j]};
        for_each_block(w.channels, [&](auto lanes, Index channel, Index /*fresh*/) {
          unpool_block<Kind, lanes>(w, source, row + channel, dy, choice,
                                    dx + (line * w.width.input + j) * w.channels + channel);
        });
      }
    }
  });
}

/// Whether each window is one cell of the input, as in a shortcut with a stride.
bool subsamples(PoolKind kind, const Window& w) {
  const auto inside = [](const WindowAxis& s) {
    return s.size == 1 && s.pad == 0 && (s.output - 1) * s.stride < s.input;
  };
  return kind == PoolKind::average && inside(w.height) && inside(w.width);
}

void copy_cells(const float* from, Index from_stride, Index cells, Index channels, float* to,
                Index to_stride) {
  for (Index cell = 0; cell < cells; ++cell, from += from_stride, to += to_stride) {
#pragma omp simd
    for (Index c = 0; c < channels; ++c) to[c] = from[c];
  }
}

void subsample(const Window& w, Index first, Index last, const float* x, float* y) {
  const auto lines = [=](Index begin, Index end) {
    for (Index line = begin; line < end; ++line) {
      const Index from =
          line / w.height.output * w.height.input + line % w.height.output * w.height.stride;
      copy_cells(x + from * w.width.input * w.channels, w.width.stride * w.channels, w.width.output,
                 w.channels, y + line * w.width.output * w.channels, w.channels);
    }
  };
  vectorized(lines, first, last);
}

void upsample(const Window& w, const float* dy, float* dx) {
  const Index width = w.width.input * w.channels;
  parallel_for(w.rows * w.height.input, width, [=](Index begin, Index end) {
    for (Index line = begin; line < end; ++line) {
      std::fill_n(dx + line * width, width, 0.0F);
      const Index i = line % w.height.input;
      if (i % w.height.stride != 0 || i / w.height.stride >= w.height.output) continue;
      const Index from = line / w.height.input * w.height.output + i / w.height.stride;
      copy_cells(dy + from * w.width.output * w.channels, w.channels, w.width.output, w.channels,
                 dx + line * width, w.width.stride * w.channels);
    }
  });
}

}  // namespace

void pool_lines(const Kernels& kernels, const op::Pool& o, Index begin, Index end, const float* x,
                float* y, std::int32_t* choice) {
  if (o.kind == PoolKind::max) {
    kernels.max_pool(o.window, begin, end, x, y, choice);
  } else {
    (subsamples(o.kind, o.window) ? subsample : average)(o.window, begin, end, x, y);
  }
}

Task make_task(const op::Pool& o, const Binding& binding) {
  if (fused_pool(binding.program, o.x) != nullptr) return [](const Batch&) {};
  return [=, &kernels = binding.kernels, x = binding.at(o.x), y = binding.at(o.y),
          choice = binding.at<std::int32_t>(o.choice)](const Batch&) {
    const Window& w = o.window;
    const Index lines = w.rows * w.height.output;
    const int parts = threads_for(lines * w.width.output * w.taps() * w.channels);
    for_each_part(parts, [&](int part) {
      pool_lines(kernels, o, lines * part / parts, lines * (part + 1) / parts, x, y, choice);
    });
  };
}

Task make_task(const op::PoolBackward& o, const Binding& binding) {
  if (has_sparse_gradient(binding.program, o)) return sparse_gradient_task(o, binding);
  if (subsamples(o.kind, o.window)) {
    return [w = o.window, dy = binding.at(o.dy), dx = binding.at(o.dx)](const Batch&) {
      upsample(w, dy, dx);
    };
  }
  const auto run = o.kind == PoolKind::max ? unpool<PoolKind::max> : unpool<PoolKind::average>;
  return [=, down = covering(o.window.height), across = covering(o.window.width),
          dy = binding.at(o.dy), choice = binding.at<std::int32_t>(o.choice),
          dx = binding.at(o.dx)](const Batch&) {
    run(o.window, down.data(), across.data(), dy, choice, dx);
  };
}

}  // namespace gpurun::cpu
