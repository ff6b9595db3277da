// Convolutions as products whose left operand is read in place, through the tables of `Patches`.
// Weights are packed once a run, and each thread takes cache-sized slices of the rows.
#include "trainer/backend/cpu/convolution.h"

#include <optional>
#include <vector>

#include "common/core/error.h"
#include "trainer/backend/cpu/epilogue.h"
#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/patches.h"
#include "trainer/backend/cpu/pool.h"
#include "trainer/backend/cpu/scratch.h"
#include "trainer/backend/cpu/sparse_gradient.h"
#include "trainer/backend/cpu/tasks.h"
#include "trainer/backend/cpu/token_convolution.h"
#include "trainer/backend/cpu/winograd.h"

namespace gpurun::cpu {
namespace {

/// The pool that follows, and its results.
struct Pooling {
  const Kernels* kernels;
  op::Pool pool;
  float* y;
  std::int32_t* choice;

  void operator()(const float* slice, Index first, Index rows) const {
    const Index at = first * pool.window.output_cells() * pool.window.channels;
    pool_lines(*kernels, pool, 0, rows * pool.window.height.output, slice, y + at,
               choice != nullptr ? choice + at : nullptr);
  }
};

/// Returns a function that has convolve(part, first, rows, result) done for each slice of the rows,
/// and then any pool or reduction that is fused with it.
auto slice_by_slice(const op::Convolve& o, const Binding& binding, const Scratch& scratch,
                    const std::optional<Reduction>& then) {
  std::optional<Pooling> pooling;
  if (const op::Pool* pool = fused_pool(binding.program, o.y)) {
    pooling = {&binding.kernels, *pool, binding.at(pool->y),
               binding.at<std::int32_t>(pool->choice)};
  }
  return [=, y = binding.at(o.y),
          epilogue = Epilogue(then, scratch, o.window.rows)](const auto& convolve) {
    const Layout& layout = scratch.layout();
    for_each_slice(
        layout.groups, o.window.rows, layout.slice, [&](int part, Index first, Index rows) {
          float* result =
              pooling ? scratch.work(part) : y + first * o.window.output_cells() * o.filters;
          convolve(part, first, rows, result);
          if (pooling) (*pooling)(result, first, rows);
          epilogue.add_rows(first, rows);
        });
    epilogue.finish();
  };
}

Task lookup_task(const op::Convolve& o, const Binding& binding, const Scratch& scratch,
                 const std::optional<Reduction>& then) {
  return [tokens = TokenConvolution(o, binding, scratch),
          in_slices = slice_by_slice(o, binding, scratch, then)](const Batch&) {
    tokens.prepare();
    in_slices([&](int part, Index first, Index rows, float* y) {
      tokens.convolve(part, first, rows, y);
    });
  };
}

Task direct_task(const op::Convolve& o, const Binding& binding, const Scratch& scratch,
                 const std::optional<Reduction>& then) {
  const Layout layout = scratch.layout();
  return [=, &kernels = binding.kernels.dense, patches = Patches(o.window, layout.slice),
          x = binding.at(o.x), weights = binding.at(o.weights), bias = binding.at(o.bias),
          in_slices = slice_by_slice(o, binding, scratch, then)](const Batch&) {
    const Index k = std::ssize(patches.taps);
    for_each_slice(threads_for(layout.shared), o.filters, kernels.panel,
                   [&](int /*part*/, Index first, Index filters) {
                     kernels.pack_transposed(weights + first * k, k, k, filters,
                                             scratch.shared() + first * k);
                   });
    in_slices([&](int part, Index first, Index rows, float* y) {
      kernels.multiply({.m = rows * o.window.output_cells(),
                        .n = o.filters,
                        .k = k,
                        .a = patches.pad(x + first * patches.row_input, rows, scratch.input(part)),
                        .a_rows = {.table = patches.cells.data()},
                        .a_depth = patches.taps.data(),
                        .b = scratch.shared(),
                        .c = y,
                        .c_rows = {.stride = o.filters},
                        .bias = bias,
                        .relu = o.relu});
    });
  };
}

/// Each output cell adds its gradient, times the weights, onto its window, a line at a time. So no
/// stride or padding has zeros multiplied.
Task direct_task(const op::ConvolveBackward& o, const Binding& binding, const Scratch& scratch,
                 const std::optional<Reduction>& then) {
  const Layout layout = scratch.layout();
  return [=, &kernels = binding.kernels, patches = Patches(o.window, layout.slice),
          depth = multiples(o.filters, 1), dy = binding.at(o.dy), weights = binding.at(o.weights),
          dx = binding.at(o.dx), epilogue = Epilogue(then, scratch, o.window.rows)](const Batch&) {
    const Window& w = o.window;
    const auto packed = [&](Index line) {
      return scratch.shared() + line * o.filters * whole_vectors(patches.run);
    };
    for_each_slice(threads_for(layout.shared), w.height.size, 1,
                   [&](int /*part*/, Index line, Index /*lines*/) {
                     kernels.dense.pack(weights + line * patches.run, std::ssize(patches.taps),
                                        o.filters, patches.run, packed(line));
                   });
    const bool in_place = patches.image == patches.row_input;
    for_each_slice(layout.groups, w.rows, layout.slice, [&](int part, Index first, Index rows) {
      float* const result = dx + first * patches.row_input;
      float* const sums = in_place ? result : scratch.input(part);
      std::fill_n(sums, rows * patches.image, 0.0F);
      const Index steps =
          w.height.size * tiles_in(kernels.dense, rows * w.output_cells(), patches.run);
      std::vector ahead =
          epilogue.with_operands(lookahead(result, result + rows * patches.row_input, steps), dx);
      for (Index line = 0; line < w.height.size; ++line) {
        kernels.dense.multiply({.m = rows * w.output_cells(),
                                .n = patches.run,
                                .k = o.filters,
                                .a = dy + first * w.output_cells() * o.filters,
                                .a_rows = {.stride = o.filters},
                                .a_depth = depth.data(),
                                .b = packed(line),
                                .c = sums + line * patches.line,
                                .c_rows = {.table = patches.cells.data()},
                                .accumulate = true,
                                .ahead = ahead});
      }
      if (!in_place) patches.crop(sums, rows, result);
      epilogue.add_rows(first, rows);
    });
    epilogue.finish();
  };
}

/// The parts' sums are the gradient's transpose, so that vectors run along the filters.
Task direct_task(const op::ConvolveWeightGradient& o, const Binding& binding,
                 const Scratch& scratch) {
  const Layout layout = scratch.layout();
  return [=, &kernels = binding.kernels, patches = Patches(o.window, layout.slice),
          x = binding.at(o.x), dy = binding.at(o.dy),
          dweights = binding.at(o.dweights)](const Batch&) {
    const Index k = std::ssize(patches.taps);
    const Index cells = o.window.output_cells();
    const Index width = split_width(o.filters, layout.splits);
    for_each_part(layout.parts(), [&](int part) {
      const Share share = scratch.share(part, o.window.rows, o.filters);
      std::fill_n(scratch.sums(part), layout.sums, 0.0F);
      for (Index row = share.first_row; row < share.end_row; row += layout.slice) {
        const Index rows = std::min(layout.slice, share.end_row - row);
        const float* input = patches.pad(x + row * patches.row_input, rows, scratch.input(part));
        const Index block = divide_up(rows * cells, divide_up(rows * cells, kDepthBlock));
        const Index steps =
            divide_up(rows * cells, block) * tiles_in(kernels.dense, k, share.filters);
        const auto next_of = [&](const float* all, Index row_floats) {
          const Index end = std::min(row + 2 * layout.slice, share.end_row);
          return lookahead(all + (row + rows) * row_floats, all + end * row_floats, steps);
        };
        std::array ahead = {next_of(x, patches.row_input), next_of(dy, cells * o.filters)};
        for (Index done = 0; done < rows * cells; done += block) {
          const Index terms = std::min(block, rows * cells - done);
          kernels.dense.pack(dy + (row * cells + done) * o.filters + share.first_filter, o.filters,
                             terms, share.filters, scratch.work(part));
          kernels.dense.multiply({.m = k,
                                  .n = round_up(share.filters, kernels.lanes),
                                  .k = terms,
                                  .a = input,
                                  .a_rows = {.table = patches.taps.data()},
                                  .a_depth = patches.cells.data() + done,
                                  .b = scratch.work(part),
                                  .c = scratch.sums(part),
                                  .c_rows = {.stride = width},
                                  .accumulate = true,
                                  .ahead = ahead});
        }
      }
    });
    scratch.add_up_groups();
    parallel_for(o.filters, k, [=](Index begin, Index end) {
      for (Index filter = begin; filter < end; ++filter) {
        const float* sums = scratch.sums(static_cast<int>(filter / width)) + filter % width;
        float* gradient = dweights + filter * k;
        for (Index i = 0; i < k; ++i)
          gradient[i] = sums[i * width] + (o.accumulate ? gradient[i] : 0);
      }
    });
  };
}

template <typename Op>
Scratch scratch_for(const Op& o, const Binding& binding, bool has_epilogue) {
  const Layout layout = layout_of(binding.program, o, binding.threads);
  ensure(!has_epilogue || layout.allows_epilogue(), "the method can do the epilogue");
  ensure(layout.method != Method::lookup || std::is_same_v<Op, op::Convolve>,
         "the gradients of tokens are done in a chain");
  return {binding.workspace, layout};
}

}  // namespace

Task make_task(const op::Convolve& o, const Binding& binding,
               const std::optional<Reduction>& then) {
  const Scratch scratch = scratch_for(o, binding, then.has_value());
  if (scratch.layout().method == Method::lookup) return lookup_task(o, binding, scratch, then);
  if (scratch.layout().method == Method::direct) return direct_task(o, binding, scratch, then);
  return winograd_task(o, binding, scratch, then);
}

Task make_task(const op::ConvolveBackward& o, const Binding& binding,
               const std::optional<Reduction>& then) {
  const Scratch scratch = scratch_for(o, binding, then.has_value());
  if (scratch.layout().method == Method::sparse) return sparse_task(o, binding, scratch);
  if (scratch.layout().method == Method::direct) return direct_task(o, binding, scratch, then);
  return winograd_task(o, binding, scratch, then);
}

Task make_task(const op::ConvolveWeightGradient& o, const Binding& binding) {
  const Scratch scratch = scratch_for(o, binding, false);
  if (scratch.layout().method == Method::sparse) return sparse_task(o, binding, scratch);
  if (scratch.layout().method == Method::direct) return direct_task(o, binding, scratch);
  return winograd_task(o, binding, scratch);
}

}  // namespace gpurun::cpu
