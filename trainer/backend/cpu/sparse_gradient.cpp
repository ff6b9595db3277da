#include "trainer/backend/cpu/sparse_gradient.h"

#include <bit>
#include <numeric>
#include <span>

#include "common/core/error.h"
#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/patches.h"

namespace gpurun::cpu {
namespace {

/// A gradient that is not zero. Its `place` has the cell in the high bits, and the filter in the
/// low.
struct Entry {
  std::uint32_t place;
  float value;
};

/// Each row's entries, in the memory of that row's gradient. A zero ends a list that is not full.
struct Lists {
  Lists(const op::PoolBackward& unpool, const Binding& binding)
      : memory(binding.at(unpool.dx)),
        stride(unpool.window.input_cells() * unpool.window.channels),
        capacity(unpool.window.output_cells() * unpool.window.channels),
        shift(static_cast<unsigned>(
            std::bit_width(static_cast<std::uint64_t>(unpool.window.channels - 1)))) {}

  [[nodiscard]] Entry* of(Index row) const {
    return reinterpret_cast<Entry*>(memory + row * stride);
  }

  /// Calls visit(cell, filter, value) on a row's entries.
  template <typename Visit>
  void for_each(Index row, const Visit& visit) const {
    const unsigned bits = shift;
    for (const Entry entry : std::span(of(row), static_cast<std::size_t>(capacity))) {
      if (entry.value == 0) return;
      visit(entry.place >> bits, entry.place & ((1U << bits) - 1), entry.value);
    }
  }

  float* memory;
  Index stride, capacity;
  unsigned shift;
};

Lists lists_of(TensorId dy, const Binding& binding) {
  const op::PoolBackward* unpool = sparse_pool_of(binding.program, dy);
  ensure(unpool != nullptr, "a sparse gradient is listed");
  return {*unpool, binding};
}

/// Terms in the order of their keys, by a counting sort.
class SortedTerms {
 public:
  /// each(add) must call add(key, term) on the same terms both times that it is called.
  template <typename Each>
  SortedTerms(float* room, Index keys, const Each& each)
      : starts_(reinterpret_cast<std::uint32_t*>(room)),
        terms_(reinterpret_cast<Term*>(room + keys + 2)) {
    std::fill_n(starts_, keys + 2, 0U);
    each([counts = starts_ + 2](std::uint32_t key, Term /*term*/) { ++counts[key]; });
    std::partial_sum(starts_, starts_ + keys + 2, starts_);
    each([next = starts_ + 1, terms = terms_](std::uint32_t key, Term term) {
      terms[next[key]++] = term;
    });
  }

  /// Gives `sum` the terms of a key, and says whether there are any.
  bool select(Index key, WeightedSum& sum) const {
    sum.begin = terms_ + starts_[key];
    sum.end = terms_ + starts_[key + 1];
    return sum.begin != sum.end;
  }

 private:
  std::uint32_t* starts_;
  Term* terms_;
};

/// The vectors that cover a window, in the image and in a filter whose lines are whole vectors. A
/// line's last one may reach past the window.
struct Pieces {
  Pieces(const Patches& patches, Index lanes)
      : line(round_up(patches.run, lanes)), filter(patches.window.height.size * line) {
    for (Index i = 0; i < patches.window.height.size; ++i) {
      for (Index j = 0; j < patches.run; j += lanes) {
        in_image.push_back(i * patches.line + j);
        in_filter.push_back(i * line + j);
      }
    }
  }

  Index line, filter;
  std::vector<Index> in_image, in_filter;
};

/// The places of the cells of a grid, without a filter.
std::vector<std::uint32_t> places(const Window& w, Index lines, Index down, Index columns,
                                  Index across, unsigned shift) {
  std::vector<std::uint32_t> all;
  for (Index i = 0; i < lines; ++i) {
    for (Index j = 0; j < columns; ++j) {
      all.push_back(static_cast<std::uint32_t>(i * down * w.width.input + j * across) << shift);
    }
  }
  return all;
}

bool all_zero(const float* values, Index count) {
  int any = 0;
#pragma omp simd reduction(| : any)
  for (Index i = 0; i < count; ++i) any |= static_cast<int>(values[i] != 0);
  return any == 0;
}

/// From the parts' totals, without the lanes that reach past the window.
void store_gradient(const op::ConvolveWeightGradient& o, const Scratch& scratch,
                    const Pieces& pieces, float* dweights) {
  const Index lines = o.window.height.size;
  const Index run = o.window.width.size * o.window.channels;
  const Index width = split_width(o.filters, scratch.layout().splits);
  parallel_for(o.filters, pieces.filter, [&](Index begin, Index end) {
    for (Index filter = begin; filter < end; ++filter) {
      const float* sums =
          scratch.sums(static_cast<int>(filter / width)) + filter % width * pieces.filter;
      float* gradient = dweights + filter * lines * run;
      for (Index i = 0; i < lines; ++i, sums += pieces.line, gradient += run) {
        for (Index j = 0; j < run; ++j) {
          gradient[j] = sums[j] + (o.accumulate ? gradient[j] : 0);
        }
      }
    }
  });
}

}  // namespace

Task sparse_gradient_task(const op::PoolBackward& o, const Binding& binding) {
  const Window& w = o.window;
  const Lists lists(o, binding);
  // The windows start in the padding. That may wrap around, but no tap that was chosen lies there.
  const auto padding =
      static_cast<std::uint32_t>((w.height.pad * w.width.input + w.width.pad) << lists.shift);
  return [=, dy = binding.at(o.dy), choice = binding.at<std::int32_t>(o.choice),
          corners = places(w, w.height.output, w.height.stride, w.width.output, w.width.stride,
                           lists.shift),
          taps = places(w, w.height.size, 1, w.width.size, 1, lists.shift)](const Batch&) {
    parallel_for(w.rows, lists.capacity,
                 [=, corner = std::span(corners), tap = taps.data()](Index begin, Index end) {
                   const auto channels = static_cast<std::uint32_t>(w.channels);
                   for (Index row = begin, at = begin * lists.capacity; row < end; ++row) {
                     Entry* next = lists.of(row);
                     for (const std::uint32_t first : corner) {
                       const float* values = dy + at;
                       const std::int32_t* chosen = choice + at;
                       at += channels;
                       if (all_zero(values, channels)) continue;
                       // Which values are zero is hard to predict, so each is written and perhaps
                       // overwritten.
                       for (std::uint32_t c = 0; c < channels; ++c) {
                         const float value = values[c];
                         *next = {first - padding + tap[chosen[c]] + c, value};
                         next += static_cast<int>(value != 0);
                       }
                     }
                     if (next < lists.of(row) + lists.capacity) *next = {};
                   }
                 });
  };
}

/// Each cell adds its filters, weighted by their gradients, onto its window.
Task sparse_task(const op::ConvolveBackward& o, const Binding& binding, const Scratch& scratch) {
  const Patches patches(o.window, 1);
  return [=, &kernels = binding.kernels, pieces = Pieces(patches, binding.kernels.lanes),
          lists = lists_of(o.dy, binding), weights = binding.at(o.weights),
          dx = binding.at(o.dx)](const Batch&) {
    const Window& w = o.window;
    parallel_for(o.filters * w.height.size, patches.run, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        float* line = scratch.shared() + i * pieces.line;
        std::fill(std::copy_n(weights + i * patches.run, patches.run, line), line + pieces.line,
                  0.0F);
      }
    });
    const Layout& layout = scratch.layout();
    for_each_slice(layout.groups, w.rows, 1, [&](int part, Index row, Index /*rows*/) {
      const auto stride = static_cast<std::uint32_t>(pieces.filter);
      const SortedTerms terms(scratch.work(part), w.output_cells(), [&](const auto& add) {
        lists.for_each(row, [=](std::uint32_t cell, std::uint32_t filter, float value) {
          add(cell, {filter * stride, value});
        });
      });
      std::fill_n(scratch.input(part), layout.input, 0.0F);
      WeightedSum sum{.pieces = std::ssize(pieces.in_image),
                      .source = scratch.shared(),
                      .source_pieces = pieces.in_filter.data(),
                      .target_pieces = pieces.in_image.data()};
      for (Index cell = 0; cell < w.output_cells(); ++cell) {
        sum.target = scratch.input(part) + patches.cells[static_cast<std::size_t>(cell)];
        if (terms.select(cell, sum)) kernels.add_weighted(sum);
      }
      patches.crop(scratch.input(part), 1, dx + row * patches.row_input);
    });
  };
}

/// Each filter adds up its cells' windows, weighted by their gradients.
Task sparse_task(const op::ConvolveWeightGradient& o, const Binding& binding,
                 const Scratch& scratch) {
  const Layout layout = scratch.layout();
  const Patches patches(o.window, layout.slice);
  return [=, &kernels = binding.kernels, pieces = Pieces(patches, binding.kernels.lanes),
          lists = lists_of(o.dy, binding), x = binding.at(o.x),
          dweights = binding.at(o.dweights)](const Batch&) {
    const Window& w = o.window;
    for_each_part(layout.parts(), [&](int part) {
      const Share share = scratch.share(part, w.rows, o.filters);
      std::fill_n(scratch.sums(part), layout.sums, 0.0F);
      for (Index first = share.first_row; first < share.end_row; first += layout.slice) {
        const Index rows = std::min(layout.slice, share.end_row - first);
        const SortedTerms terms(scratch.work(part), o.filters, [&](const auto& add) {
          for (Index row = 0; row < rows; ++row) {
            const Index* cells = patches.cells.data() + row * w.output_cells();
            lists.for_each(first + row, [=](std::uint32_t cell, std::uint32_t filter, float value) {
              add(filter, {static_cast<std::uint32_t>(cells[cell]), value});
            });
          }
        });
        WeightedSum sum{
            .pieces = std::ssize(pieces.in_image),
            .source = patches.pad(x + first * patches.row_input, rows, scratch.input(part)),
            .source_pieces = pieces.in_image.data(),
            .target_pieces = pieces.in_filter.data()};
        for (Index filter = 0; filter < share.filters; ++filter) {
          sum.target = scratch.sums(part) + filter * pieces.filter;
          if (terms.select(share.first_filter + filter, sum)) kernels.add_weighted(sum);
        }
      }
    });
    scratch.add_up_groups();
    store_gradient(o, scratch, pieces, dweights);
  };
}

}  // namespace gpurun::cpu
