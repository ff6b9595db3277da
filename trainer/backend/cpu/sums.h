#pragma once

#include <array>
#include <cstddef>

#include "trainer/backend/cpu/buffer.h"
#include "trainer/backend/cpu/loops.h"

namespace gpurun::cpu {

/// `width` sums in double precision, which the threads make apart and then add in a fixed order.
class Sums {
 public:
  Sums(Buffer& workspace, Index width)
      : workspace_(&workspace), width_(width), stride_(whole_lines(width)) {
    workspace.reserve(stride_ * ThreadPool::current().size() * Index{sizeof(double)});
  }

  /// Like `parallel_for`, with body(begin, end, sums). The result lasts until the next task runs.
  template <typename Body>
  const double* collect(Index count, Index cost, const Body& body) const {
    auto* const total = workspace_->data<double>();
    const int parts = threads_for(count * cost);
    for_each_part(parts, [&](int part) {
      double* const own = total + part * stride_;
      std::fill_n(own, width_, 0.0);
      const auto add = [=](Index begin, Index end) { body(begin, end, own); };
      vectorized(add, count * part / parts, count * (part + 1) / parts);
    });
    for (int part = 1; part < parts; ++part) {
#pragma omp simd
      for (Index i = 0; i < width_; ++i) total[i] += total[part * stride_ + i];
    }
    return total;
  }

 private:
  Buffer* workspace_;
  Index width_;
  Index stride_;
};

/// Two values to be summed per channel.
template <typename Number>
struct Terms {
  Number first;
  Number second;
};

/// Adds the `Terms` of term(cell, channel) over the cells from `begin` to `end`: the first to
/// sums[channel] and, if `Count` is 2, the second to sums[channels + channel].
template <int Count, typename Term>
void add_columns(Index begin, Index end, Index channels, double* sums, const Term& term) {
  using Number = decltype(term(0, 0).first);
  // A run is short enough to stay in the cache and, summed in floats, to lose little.
  constexpr Index kRun = 64;
  for (Index start = begin; start < end; start += kRun) {
    const Index stop = std::min(start + kRun, end);
    for_each_block(channels, [&](auto lanes, Index channel, Index fresh) {
      std::array<Number, lanes> first{};
      std::array<Number, lanes> second{};
      for (Index cell = start; cell < stop; ++cell) {
#pragma omp simd
        for (int lane = 0; lane < lanes(); ++lane) {
          const auto [one, two] = term(cell, channel + lane);
          first[lane] += one;
          if constexpr (Count == 2) second[lane] += two;
        }
      }
#pragma omp simd
      for (int lane = 0; lane < lanes(); ++lane) {
        sums[channel + lane] += lane < fresh ? 0 : first[lane];
        if constexpr (Count == 2)
          sums[channels + channel + lane] += lane < fresh ? 0 : second[lane];
      }
    });
  }
}

/// `add_columns` as a `Reduction` wants it.
template <int Count, typename Term>
auto column_adder(Index channels, Term term) {
  return [=](Index first, Index last, double* sums) {
    const auto add = [=](Index begin, Index end) {
      add_columns<Count>(begin, end, channels, sums, term);
    };
    vectorized(add, first, last);
  };
}

/// Rounds `sums` into a gradient.
inline void store_sums(const double* sums, Index count, bool accumulate, float* gradient) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) {
    gradient[i] = static_cast<float>(sums[i]) + (accumulate ? gradient[i] : 0.0F);
  }
}

}  // namespace gpurun::cpu
