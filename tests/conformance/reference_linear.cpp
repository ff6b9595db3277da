#include <cmath>

#include "tests/conformance/reference.h"

namespace gpurun::conformance::reference {
namespace {

/// Calls visit(output cell, tap, input cell) for every tap that lies inside the input, with the
/// taps of a window in order. Cells are counted across rows.
template <typename Visit>
void for_each_tap(const Window& window, const Visit& visit) {
  const WindowAxis& h = window.height;
  const WindowAxis& w = window.width;
  for (Count out = 0; out < window.rows * window.output_cells(); ++out) {
    const Count row = out / window.output_cells();
    for (Count tap = 0; tap < window.taps(); ++tap) {
      const Count line = out / w.output % h.output * h.stride - h.pad + tap / w.size;
      const Count column = out % w.output * w.stride - w.pad + tap % w.size;
      if (line < 0 || line >= h.input || column < 0 || column >= w.input) continue;
      visit(out, tap, (row * h.input + line) * w.input + column);
    }
  }
}

/// Calls visit(index in y, index in weights, index in x) for every product of a convolution.
template <typename Visit>
void for_each_product(const Window& window, Count filters, const Visit& visit) {
  const Count channels = window.channels;
  for_each_tap(window, [&](Count out, Count tap, Count in) {
    for (Count f = 0; f < filters; ++f) {
      for (Count c = 0; c < channels; ++c) {
        visit(out * filters + f, (f * window.taps() + tap) * channels + c, in * channels + c);
      }
    }
  });
}

/// Calls visit(index in y, tap, index in x) for every value that a pool reads.
template <typename Visit>
void for_each_pooled(const Window& window, const Visit& visit) {
  const Count channels = window.channels;
  for_each_tap(window, [&](Count out, Count tap, Count in) {
    for (Count c = 0; c < channels; ++c) {
      visit(out * channels + c, static_cast<double>(tap), in * channels + c);
    }
  });
}

}  // namespace

Values matmul(const Values& a, const Values& b, Count k) {
  const Count m = count_of(a) / k;
  const Count n = count_of(b) / k;
  Values c(m * n);
  for (Count i = 0; i < m; ++i) {
    for (Count p = 0; p < k; ++p) {
      for (Count j = 0; j < n; ++j) c[i * n + j] += a[i * k + p] * b[p * n + j];
    }
  }
  return c;
}

Values transpose(const Values& x, Count lines, Count columns) {
  Values y(x.size());
  for (Count i = 0; i < count_of(x); ++i) {
    const Count row = i / (lines * columns);
    y[(row * columns + i % columns) * lines + i / columns % lines] = x[i];
  }
  return y;
}

Values column_sum(const Values& x, Count columns) {
  Values y(columns);
  for (Count i = 0; i < count_of(x); ++i) y[i % columns] += x[i];
  return y;
}

Values add_bias(Values x, const Values& bias) {
  if (bias.empty()) return x;
  for (Count i = 0; i < count_of(x); ++i) x[i] += bias[i % count_of(bias)];
  return x;
}

Values embed(const Values& ids, const Values& table, Count size) {
  Values y(ids.size() * size);
  for (Count i = 0; i < count_of(y); ++i) {
    y[i] = table[static_cast<Count>(ids[i / size]) * size + i % size];
  }
  return y;
}

Values embed_backward(const Values& ids, const Values& dy, Count vocabulary) {
  const Count size = count_of(dy) / count_of(ids);
  Values dtable(vocabulary * size);
  for (Count i = 0; i < count_of(dy); ++i) {
    dtable[static_cast<Count>(ids[i / size]) * size + i % size] += dy[i];
  }
  return dtable;
}

Values convolve(const Window& window, Count filters, const Values& x, const Values& weights) {
  Values y(window.rows * window.output_cells() * filters);
  for_each_product(window, filters,
                   [&](Count out, Count weight, Count in) { y[out] += weights[weight] * x[in]; });
  return y;
}

Gradients convolve_backward(const Window& window, Count filters, const Values& x,
                            const Values& weights, const Values& dy) {
  Gradients gradients{.dx = Values(x.size()), .dweights = Values(weights.size())};
  for_each_product(window, filters, [&](Count out, Count weight, Count in) {
    gradients.dx[in] += dy[out] * weights[weight];
    gradients.dweights[weight] += dy[out] * x[in];
  });
  return gradients;
}

Pooled pool(op::PoolKind kind, const Window& window, const Values& x) {
  Values y(window.rows * window.output_cells() * window.channels);
  if (kind == op::PoolKind::average) {
    for_each_pooled(window, [&](Count out, double, Count in) { y[out] += x[in]; });
    return {.y = times(y, 1 / static_cast<double>(window.taps()))};
  }
  Values choice(y.size(), -1);
  for_each_pooled(window, [&](Count out, double tap, Count in) {
    if (choice[out] < 0 || x[in] > y[out] || (std::isnan(x[in]) && !std::isnan(y[out]))) {
      y[out] = x[in];
      choice[out] = tap;
    }
  });
  return {y, choice};
}

Values pool_backward(const Window& window, const Values& dy, const Values& choice) {
  Values dx(window.rows * window.input_cells() * window.channels);
  for_each_pooled(window, [&](Count out, double tap, Count in) {
    if (choice.empty()) {
      dx[in] += dy[out] / static_cast<double>(window.taps());
    } else if (choice[out] == tap) {
      dx[in] += dy[out];
    }
  });
  return dx;
}

}  // namespace gpurun::conformance::reference
