// The operations in which threads add up together. Their order of additions depends only on the
// shapes and the GPU, so a rerun gives the same bytes.
#include <algorithm>
#include <bit>

#include "trainer/backend/cuda/binding.h"

namespace gpurun::cuda {
namespace {

using kernel::kThreads;
using kernel::Terms;

std::int64_t power_of_two_from(std::int64_t count) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
}

/// The threads that share a row of `width`: about eight values each.
std::int64_t lanes_for(std::int64_t width) {
  return std::min<std::int64_t>(power_of_two_from(divide_up(width, 8)), kThreads);
}

kernel::Wide wide(std::int64_t count) { return static_cast<kernel::Wide>(count); }

}  // namespace

void sum_columns(kernel::SumColumns sums, Binding& b) {
  const auto rows = static_cast<std::int64_t>(sums.rows);
  // 32 columns make a warp's loads one transaction; with few rows, more threads go across.
  const std::int64_t tile =
      std::min(power_of_two_from(sums.columns),
               std::max<std::int64_t>(32, kThreads / power_of_two_from(rows)));
  const std::int64_t tiles = divide_up(sums.columns, tile);
  const std::int64_t rows_per_thread = divide_up(rows, kThreads / tile);
  // A second launch is worth it only if each thread would otherwise have a long way.
  const std::int64_t room = Binding::kPartialSumBytes / (2 * bytes_of(DType::f64) * sums.columns);
  const std::int64_t slices =
      rows_per_thread <= 64
          ? 1
          : std::max<std::int64_t>(std::min({rows_per_thread / 16, room, b.module.full_grid()}), 1);

  sums.partials = b.workspace.pointer<double>();
  sums.counted = sums.rows;
  sums.tile = narrow(tile);
  sums.slices = narrow(slices);
  b.launch_blocks(sums, tiles * slices);
  if (slices == 1) return;
  sums.terms = Terms::partial_sums;
  sums.rows = wide(slices);
  sums.slices = 1;
  // Few values are left, so many threads to a column matter more than wide loads.
  sums.tile = std::min(sums.tile, 4U);
  b.launch_blocks(sums, divide_up(sums.columns, sums.tile));
}

void bind_operation(const op::ColumnSum& o, Binding& b) {
  sum_columns({.x = b.reals(o.x),
               .first = b.at(o.y),
               .rows = wide(o.rows),
               .columns = narrow(o.columns),
               .terms = Terms::plain,
               .accumulate = o.accumulate},
              b);
}

void bind_operation(const op::SquaredNorm& o, Binding& b) {
  sum_columns({.x = b.reals(o.x),
               .exact_second = b.at<double>(o.y),
               .rows = wide(b.count(o.x)),
               .columns = 1,
               .terms = Terms::moments},
              b);
}

void bind_operation(const op::Moments& o, Binding& b) {
  auto* sums = b.at<double>(o.sums);
  sum_columns({.x = b.reals(o.x),
               .exact_first = sums,
               .exact_second = sums + o.channels,
               .count = sums + 2 * o.channels,
               .rows = wide(o.cells),
               .columns = narrow(o.channels),
               .terms = Terms::moments},
              b);
}

void bind_operation(const op::GradientMoments& o, Binding& b) {
  auto* sums = b.at<double>(o.sums);
  sum_columns({.x = b.reals(o.x),
               .dy = b.reals(o.dy),
               .statistics = b.at(o.statistics),
               .first = b.at(o.dshift),
               .second = b.at(o.dscale),
               .exact_first = sums,
               .exact_second = sums + o.channels,
               .count = sums + 2 * o.channels,
               .rows = wide(o.cells),
               .columns = narrow(o.channels),
               .terms = Terms::by_column,
               .accumulate = o.accumulate},
              b);
}

void bind_operation(const op::LayerNorm& o, Binding& b) {
  const std::int64_t lanes = lanes_for(o.channels);
  b.launch_threads(kernel::LayerNorm{.x = b.reals(o.x),
                                     .scale = b.at(o.scale),
                                     .shift = b.at(o.shift),
                                     .y = b.reals(o.y),
                                     .statistics = b.at(o.statistics),
                                     .cells = narrow(o.cells),
                                     .channels = narrow(o.channels),
                                     .lanes = narrow(lanes)},
                   o.cells * lanes);
}

void bind_operation(const op::LayerNormBackward& o, Binding& b) {
  const std::int64_t lanes = lanes_for(o.channels);
  b.launch_threads(kernel::LayerNormBackward{.x = b.reals(o.x),
                                             .dy = b.reals(o.dy),
                                             .statistics = b.at(o.statistics),
                                             .scale = b.at(o.scale),
                                             .dx = b.reals(o.dx),
                                             .cells = narrow(o.cells),
                                             .channels = narrow(o.channels),
                                             .lanes = narrow(lanes)},
                   o.cells * lanes);
  sum_columns({.x = b.reals(o.x),
               .dy = b.reals(o.dy),
               .statistics = b.at(o.statistics),
               .first = b.at(o.dshift),
               .second = b.at(o.dscale),
               .rows = wide(o.cells),
               .columns = narrow(o.channels),
               .terms = Terms::by_row,
               .accumulate = o.accumulate},
              b);
}

void bind_operation(const op::Loss& o, Binding& b) {
  const std::int64_t lanes = lanes_for(o.outputs);
  const std::int64_t blocks = std::min(divide_up(o.rows * lanes, kThreads), b.module.full_grid());
  const bool alone = blocks == 1;
  b.launch_blocks(kernel::Loss{.feed = b.feed,
                               .x = b.reals(o.x),
                               .targets = b.at(o.targets),
                               .class_weights = b.at(o.class_weights),
                               .dx = b.reals(o.dx),
                               .tallies = alone ? b.at<Tally>(o.tally) : b.scratch<Tally>(),
                               .rows = narrow(o.rows),
                               .outputs = narrow(o.outputs),
                               .lanes = narrow(lanes),
                               .label_smoothing = o.label_smoothing,
                               .kind = o.kind,
                               .accumulate = alone && o.accumulate},
                  blocks);
  if (alone) return;
  sum_columns({.x = {.data = b.scratch()},
               .first = b.at(o.tally),
               .rows = wide(blocks),
               .columns = kTallyFloats,
               .terms = Terms::plain,
               .accumulate = o.accumulate},
              b);
}

void bind_operation(const op::EmbedBackward& o, Binding& b) {
  // A frequent token would keep one thread busy, so the tokens are sliced as finely as the
  // workspace has room for tables. Dealing out the ids then fills the rest of the GPU.
  const std::int64_t table = o.vocabulary * o.size;
  const std::int64_t slices = std::max<std::int64_t>(
      std::min({o.tokens / 64, b.scratch_floats() / table, std::int64_t{512}}), 1);
  const std::int64_t spare = b.module.full_grid() * kThreads / (slices * o.size);
  const std::int64_t owners = power_of_two_from(
      std::clamp<std::int64_t>(spare / 2, 1, std::min<std::int64_t>(o.vocabulary, 64)));
  float* tables = slices > 1 ? b.scratch() : b.at(o.dtable);
  if (slices > 1 || !o.accumulate) b.clear(tables, slices * table * bytes_of(DType::f32));
  b.launch_threads(kernel::EmbedBackward{.ids = b.at<int>(o.ids),
                                         .dy = b.reals(o.dy),
                                         .tables = tables,
                                         .tokens = narrow(o.tokens),
                                         .vocabulary = narrow(o.vocabulary),
                                         .size = narrow(o.size),
                                         .slices = narrow(slices),
                                         .owners = narrow(owners)},
                   slices * owners * o.size);
  if (slices == 1) return;
  sum_columns({.x = {.data = tables},
               .first = b.at(o.dtable),
               .rows = wide(slices),
               .columns = narrow(table),
               .terms = Terms::plain,
               .accumulate = o.accumulate},
              b);
}

}  // namespace gpurun::cuda
