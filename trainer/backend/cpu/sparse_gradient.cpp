#include "trainer/backend/cpu/sparse_gradient.h"

#include <span>
#include <utility>

#include "common/core/error.h"
#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/patches.h"
#include "trainer/backend/cpu/pooled_gradient.h"

namespace gpurun::cpu {
namespace {

PooledGradient gradient_of(TensorId dy, const Binding& binding) {
  const op::PoolBackward* unpool = sparse_pool_of(binding.program, dy);
  ensure(unpool != nullptr, "a sparse gradient is of a pool");
  return {*unpool, binding};
}

/// The window of the cell that a pool has chosen starts at corners[pool's cell] + taps[tap] in a
/// padded row. A corner in the pool's padding may wrap around, but no chosen tap lies there.
struct ChosenCells {
  ChosenCells(const Window& pool, const Patches& patches) {
    const Index down = patches.window.height.stride * patches.line;
    const Index across = patches.window.width.stride * patches.window.channels;
    const auto add = [=](std::vector<std::uint32_t>& to, Index line, Index column) {
      to.push_back(static_cast<std::uint32_t>(line * down + column * across));
    };
    for (Index i = 0; i < pool.height.output; ++i) {
      for (Index j = 0; j < pool.width.output; ++j)
        add(corners, i * pool.height.stride - pool.height.pad,
            j * pool.width.stride - pool.width.pad);
    }
    for (Index i = 0; i < pool.height.size; ++i) {
      for (Index j = 0; j < pool.width.size; ++j) add(taps, i, j);
    }
  }

  std::vector<std::uint32_t> corners, taps;
};

/// The next of `all` taps that may have a value. Most taps of a large window have none.
std::int32_t next_tap(const std::int32_t* taps, Index count, std::int32_t tap, std::int32_t all) {
  if (4 * Index{all} <= count) return tap + 1;
  std::int32_t next = all;
#pragma omp simd reduction(min : next)
  for (Index c = 0; c < count; ++c) {
    const std::int32_t own = taps[c];
    const std::int32_t later = own > tap ? own : all;
    next = later < next ? later : next;
  }
  return next;
}

/// The terms of one cell of the convolution, which follow those of the one before.
struct CellTerms {
  std::uint32_t offset;  ///< As `ChosenCells` has it.
  std::uint32_t count;
};

/// Lists a row's values cell by cell. A term's offset is its filter's number times `stride`.
/// Returns the end of the cells.
CellTerms* list_by_cell(const Kernels& kernels, const PooledGradient& gradient,
                        const ChosenCells& chosen, Index row, Index stride, float* selected,
                        Term* terms, CellTerms* cells) {
  const Index filters = gradient.pool.channels;
  for (Index pooled = 0; pooled < std::ssize(chosen.corners); ++pooled) {
    const float* const values = gradient.values(row) + pooled * filters;
    const std::int32_t* const taps = gradient.taps(row) + pooled * filters;
    if (all_zero(values, filters)) continue;
    const auto all = static_cast<std::int32_t>(chosen.taps.size());
    for (std::int32_t tap = 0; tap < all; tap = next_tap(taps, filters, tap, all)) {
      select_tap(values, taps, filters, tap, selected);
      Term* const end = kernels.list_terms(selected, filters, stride, terms);
      if (end == terms) continue;
      *cells++ = {chosen.corners[pooled] + chosen.taps[tap],
                  static_cast<std::uint32_t>(end - terms)};
      terms = end;
    }
  }
  return cells;
}

/// Appends a filter's terms in one row, from its `values` side by side. A term's offset is that of
/// its cell, counted from `start`.
Term* list_filter(const Kernels& kernels, const PooledGradient& gradient, const ChosenCells& chosen,
                  const float* values, const std::int32_t* taps, Index start, Term* terms) {
  Term* const end = kernels.list_terms(values, std::ssize(chosen.corners), 1, terms);
  const Index filters = gradient.pool.channels;
  for (Term& term : std::span(terms, end)) {
    term.offset = static_cast<std::uint32_t>(start) + chosen.corners[term.offset] +
                  chosen.taps[taps[term.offset * filters]];
  }
  return end;
}

/// The vectors that cover a window, in the image and in a filter whose lines are whole vectors. A
/// line's last one may reach past the window.
struct Pieces {
  Pieces(const Patches& patches, Index lanes)
      : run(divide_up(patches.run, lanes)),
        line(run * lanes),
        filter(patches.window.height.size * line) {
    for (Index i = 0; i < patches.window.height.size; ++i) {
      for (Index j = 0; j < patches.run; j += lanes) {
        in_image.push_back(i * patches.line + j);
        in_filter.push_back(i * line + j);
      }
    }
  }

  Index run;           ///< The vectors of a line.
  Index line, filter;  ///< In floats.
  std::vector<Index> in_image, in_filter;
};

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
  return [gradient = PooledGradient(o, binding), dy = binding.at(o.dy),
          choice = binding.at<std::int32_t>(o.choice)](const Batch&) {
    parallel_for(gradient.pool.rows, gradient.count, [=](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        std::copy_n(dy + row * gradient.count, gradient.count, gradient.values(row));
        std::copy_n(choice + row * gradient.count, gradient.count, gradient.taps(row));
      }
    });
  };
}

/// Each cell adds its filters, weighted by their gradients, onto its window.
Task sparse_task(const op::ConvolveBackward& o, const Binding& binding, const Scratch& scratch) {
  const Patches patches(o.window, 1);
  const PooledGradient gradient = gradient_of(o.dy, binding);
  return [=, &kernels = binding.kernels, pieces = Pieces(patches, binding.kernels.lanes),
          chosen = ChosenCells(gradient.pool, patches), weights = binding.at(o.weights),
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
      auto* const terms = reinterpret_cast<Term*>(scratch.work(part));
      auto* const cells = reinterpret_cast<CellTerms*>(scratch.sums(part) + o.filters);
      CellTerms* end = nullptr;
      const auto list = [&](Index /*begin*/, Index /*end*/) {
        end = list_by_cell(kernels, gradient, chosen, row, pieces.filter, scratch.sums(part), terms,
                           cells);
      };
      vectorized(list, 0, 1);
      std::fill_n(scratch.input(part), layout.input, 0.0F);
      // One long line of all filters stays in the first-level cache, where the whole would not.
      const Index at_once = pieces.run >= 8 ? pieces.run : std::ssize(pieces.in_image);
      for (Index first = 0; first < std::ssize(pieces.in_image); first += at_once) {
        WeightedSum sum{.end = terms,
                        .pieces = at_once,
                        .run = pieces.run,
                        .source = scratch.shared(),
                        .source_pieces = pieces.in_filter.data() + first,
                        .target_pieces = pieces.in_image.data() + first};
        for (const CellTerms cell : std::span(cells, end)) {
          sum.begin = std::exchange(sum.end, sum.end + cell.count);
          sum.target = scratch.input(part) + cell.offset;
          kernels.add_weighted(sum);
        }
      }
      patches.crop(scratch.input(part), 1, dx + row * patches.row_input);
    });
  };
}

/// Each filter adds up its cells' windows, weighted by their gradients.
Task sparse_task(const op::ConvolveWeightGradient& o, const Binding& binding,
                 const Scratch& scratch) {
  const Layout layout = scratch.layout();
  const Patches patches(o.window, 1);
  const PooledGradient gradient = gradient_of(o.dy, binding);
  const ChosenCells chosen(gradient.pool, patches);
  return [=, &kernels = binding.kernels, pieces = Pieces(patches, binding.kernels.lanes),
          x = binding.at(o.x), dweights = binding.at(o.dweights)](const Batch&) {
    const Window& w = o.window;
    for_each_part(layout.parts(), [&](int part) {
      const Share share = scratch.share(part, w.rows, o.filters);
      std::fill_n(scratch.sums(part), layout.sums, 0.0F);
      for (Index first = share.first_row; first < share.end_row; first += layout.slice) {
        const Index rows = std::min(layout.slice, share.end_row - first);
        // [filters, rows, the pool's cells], and then one filter's terms.
        float* const values = scratch.work(part);
        const Index cells = gradient.pool.output_cells();
        const Index line = point_stride(rows * cells);
        for (Index row = 0; row < rows; ++row) {
          kernels.transpose(gradient.values(first + row) + share.first_filter, o.filters, cells,
                            share.filters, values + row * cells, line);
        }
        auto* const terms = reinterpret_cast<Term*>(values + share.filters * line);
        WeightedSum sum{
            .begin = terms,
            .pieces = std::ssize(pieces.in_image),
            .run = pieces.run,
            .source = patches.pad(x + first * patches.row_input, rows, scratch.input(part)),
            .source_pieces = pieces.in_image.data(),
            .target_pieces = pieces.in_filter.data()};
        for (Index filter = 0; filter < share.filters; ++filter) {
          Term* end = terms;
          for (Index row = 0; row < rows; ++row) {
            end = list_filter(kernels, gradient, chosen, values + filter * line + row * cells,
                              gradient.taps(first + row) + share.first_filter + filter,
                              row * patches.image, end);
          }
          sum.end = end;
          sum.target = scratch.sums(part) + filter * pieces.filter;
          if (end != terms) kernels.add_weighted(sum);
        }
      }
    });
    scratch.add_up_groups();
    store_gradient(o, scratch, pieces, dweights);
  };
}

}  // namespace gpurun::cpu
