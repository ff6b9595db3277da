#include "trainer/program/cpu_method.h"

#include <algorithm>
#include <cstddef>

#include "trainer/program/operands.h"

namespace gpurun::cpu {
namespace {

// In floats. All of these fit a second-level cache of 512 KiB, with room for the weights.
constexpr Index kSliceFloats = 32 << 10;
constexpr Index kSparseSliceFloats = 16 << 10;
constexpr Index kTilesAtOnce = 48;
/// A part of a wide layer spreads its weights again for each so many tiles.
constexpr Index kBandTiles = 128;
/// Twice such a cache, since a few of the tokens make up most of a text.
constexpr Index kLookupFloats = 256 << 10;

Index image_floats(const Window& w) { return padded(w.height) * padded(w.width) * w.channels; }

/// What a copy of a slice with its zeros takes, if it needs one.
Index copy_floats(const Window& w, Index rows) {
  const bool has_zeros = image_floats(w) > w.input_cells() * w.channels;
  return has_zeros ? whole_vectors(rows * image_floats(w)) : 0;
}

/// A filter with each of its lines in whole vectors.
Index lined_filter(const Window& w) {
  return w.height.size * whole_vectors(w.width.size * w.channels);
}

Index slice_rows(const Window& w, int groups, Index row_floats, Index budget) {
  return std::max<Index>(1, std::min(budget / row_floats, w.rows / groups));
}

Layout direct_layout(const Window& w, Index filters, int threads) {
  const Index row_floats = image_floats(w) + w.output_cells() * filters;
  const Index slice = slice_rows(w, threads, row_floats, kSliceFloats);
  return {.slice = slice, .groups = at_most(threads, w.rows), .input = copy_floats(w, slice)};
}

/// Two sums in doubles for each slice and channel.
Index slice_sums_floats(const Layout& layout, Index items, Index channels, int threads) {
  constexpr Index kFloatsOfADouble = 2;
  // Few items may make nearly two slices for each thread, and so more than many items do.
  const Index slices = std::max(divide_up(items, layout.slice), 2 * Index{threads});
  return slices * whole_lines(2 * channels) * kFloatsOfADouble;
}

/// Threads divide the filters until their sums fit the cache, and the rows beyond that.
int splits_for(Index filters, Index filter_floats, int threads) {
  int splits = 1;
  for (int next = 2; next <= threads; ++next) {
    if (split_width(filters, splits) * filter_floats <= kSumsFloats) break;
    const Index last = filters - (next - 1) * split_width(filters, next);
    if (threads % next == 0 && last >= kWidest) splits = next;
  }
  return splits;
}

/// Those that cover one row's `cells`, which are its outputs or its inputs.
Index tiles_of(const Window& w, Index WindowAxis::*cells = &WindowAxis::output) {
  const Index tile = winograd_tile(w.width.size);
  return divide_up(w.height.*cells, tile) * divide_up(w.width.*cells, tile);
}

/// It must halve the multiplications, although tiles overhang the image.
bool suits_winograd(const Window& w, Index filters,
                    Index WindowAxis::*cells = &WindowAxis::output) {
  const Index size = w.width.size;
  const auto fits = [=](const WindowAxis& s) {
    return s.size == size && s.stride == 1 && s.pad < size;
  };
  return (size == 3 || size == 5) && fits(w.height) && fits(w.width) &&
         std::min(w.channels, filters) >= kWidest &&
         2 * kTilePoints * tiles_of(w, cells) <= w.taps() * w.output_cells();
}

Layout winograd_layout(Index tiles, Index inputs, Index outputs, int threads) {
  const Index slice = std::clamp<Index>(divide_up(tiles, threads), 1, kTilesAtOnce);
  return {.method = Method::winograd,
          .slice = slice,
          .groups = at_most(threads, tiles),
          .input = kTilePoints * point_stride(slice * whole_vectors(inputs)),
          .work = kTilePoints * point_stride(slice * whole_vectors(outputs))};
}

bool is_wide(Index inputs, Index outputs) {
  return std::max(inputs, outputs) > kMostWinogradChannels;
}

/// Shared are the points of the inputs. A part has those of a block of weights as its `work`, their
/// packed taps as its `input`, and the points of its filters' outputs as its `sums`, for one of
/// `pieces` of the tiles.
Layout wide_winograd_layout(const Window& w, Index tiles, Index pieces, Index inputs, Index outputs,
                            int threads) {
  const Index slice = std::min(w.rows * tiles, pieces * kBandTiles);
  const Index weights = block_floats(filter_block(outputs, threads) + kWidest);
  return {.method = Method::wide_winograd,
          .slice = slice,
          .splits = threads,
          .shared = divide_up(inputs, kChannelBlock) * block_floats(slice),
          .input = weights / kTilePoints * w.taps(),
          .work = weights,
          .sums = block_floats(divide_up(slice, pieces))};
}

/// With the taps' packed weights after the points'.
Layout winograd_layout(const Window& w, Index tiles, Index inputs, Index outputs, int threads) {
  if (is_wide(inputs, outputs))
    return wide_winograd_layout(w, tiles, block_pieces(outputs, threads), inputs, outputs, threads);
  Layout layout = winograd_layout(w.rows * tiles, inputs, outputs, threads);
  layout.shared = (kTilePoints + w.taps()) * point_stride(inputs * whole_vectors(outputs));
  layout.slice_sums = slice_sums_floats(layout, w.rows * tiles, outputs, threads);
  return layout;
}

/// A term has an offset and a value.
Index list_floats(const op::PoolBackward& unpool) {
  return 2 * unpool.window.output_cells() * unpool.window.channels;
}

bool reads(const Operation& operation, TensorId id) {
  return std::ranges::count(operands_of(operation).reads, id) > 0;
}

bool has_one_reader(const Program& program, TensorId id) {
  const auto reads_it = [&](const Operation& operation) { return reads(operation, id); };
  return id != program.result && std::ranges::count_if(program.operations, reads_it) == 1;
}

/// For each tap and token, a line of the filters.
Index table_floats(const op::Embed& embed, const Window& w, Index filters) {
  return w.taps() * embed.vocabulary * whole_vectors(filters);
}

bool is_small(const Program& program, const op::Embed& embed, const Window& w, Index filters) {
  return w.height.size * padded(w.height) == 1 && w.channels >= 8 && embed.size == w.channels &&
         program[embed.table].dtype == DType::f32 && embed.vocabulary <= 4 * w.output_cells() &&
         table_floats(embed, w, filters) <= kLookupFloats;
}

}  // namespace

bool overlap(const Program& program, TensorId first, TensorId second) {
  if (!first || !second) return false;
  const Tensor& a = program[first];
  const Tensor& b = program[second];
  return a.offset < b.offset + b.bytes() && b.offset < a.offset + a.bytes();
}

const op::Embed* small_embedding(const Program& program, const op::Convolve& o) {
  const std::vector<Operation>& list = program.operations;
  for (std::size_t i = 1; i < list.size(); ++i) {
    const auto* embed = std::get_if<op::Embed>(&list[i - 1]);
    const auto* convolve = std::get_if<op::Convolve>(&list[i]);
    if (embed == nullptr || convolve == nullptr || convolve->y != o.y || embed->y != o.x) continue;
    return is_small(program, *embed, o.window, o.filters) ? embed : nullptr;
  }
  return nullptr;
}

const op::Embed* small_embedding(const Program& program, const op::ConvolveWeightGradient& o) {
  // Behind a larger pool, so few cells have a gradient that their list is faster.
  constexpr Index kMostPooled = 8;
  const std::vector<Operation>& list = program.operations;
  const op::Embed* embed = nullptr;
  for (std::size_t i = 0; i + 2 < list.size(); ++i) {
    const auto* earlier = std::get_if<op::Embed>(&list[i]);
    if (earlier != nullptr && earlier->y == o.x) embed = earlier;
    const auto* own = std::get_if<op::ConvolveWeightGradient>(&list[i]);
    if (own == nullptr || own->dweights != o.dweights || embed == nullptr) continue;
    const auto* back = std::get_if<op::ConvolveBackward>(&list[i + 1]);
    const auto* last = std::get_if<op::EmbedBackward>(&list[i + 2]);
    const op::PoolBackward* unpool = sparse_pool_of(program, o.dy);
    const bool follow = back != nullptr && last != nullptr && back->dy == o.dy &&
                        last->dy == back->dx && last->ids == embed->ids &&
                        has_one_reader(program, back->dx);
    const bool pays = is_small(program, *embed, o.window, o.filters) &&
                      (unpool == nullptr || unpool->window.taps() <= kMostPooled);
    return follow && pays ? embed : nullptr;
  }
  return nullptr;
}

Layout layout_of(const Program& program, const op::Convolve& o, int threads) {
  const Window& w = o.window;
  if (suits_winograd(w, o.filters))
    return winograd_layout(w, tiles_of(w), w.channels, o.filters, threads);
  Layout layout = direct_layout(w, o.filters, threads);
  layout.shared = w.taps() * w.channels * whole_vectors(o.filters);
  layout.slice_sums = slice_sums_floats(layout, w.rows, o.filters, threads);
  // For a `fused_pool`, which an evaluation may have where the training has none.
  layout.work = whole_vectors(layout.slice * w.output_cells() * o.filters);
  if (const op::Embed* embed = small_embedding(program, o)) {
    // After the packed weights come the table, and a copy of the ids.
    layout.method = Method::lookup;
    layout.shared += table_floats(*embed, w, o.filters) + whole_vectors(embed->tokens);
    layout.sums = whole_vectors(2 * w.taps());  // The offsets of a window's lines.
  }
  return layout;
}

Layout layout_of(const Program& program, const op::ConvolveBackward& o, int threads) {
  const Window& w = o.window;
  if (const op::PoolBackward* unpool = sparse_pool_of(program, o.dy)) {
    return {.method = Method::sparse,
            .groups = at_most(threads, w.rows),
            .shared = o.filters * lined_filter(w),
            .input = whole_vectors(image_floats(w)) + kWidest,
            .work = whole_vectors(list_floats(*unpool)),
            .sums = whole_vectors(o.filters + list_floats(*unpool))};
  }
  if (suits_winograd(w, o.filters, &WindowAxis::input))
    return winograd_layout(w, tiles_of(w, &WindowAxis::input), o.filters, w.channels, threads);
  Layout layout = direct_layout(w, o.filters, threads);
  layout.shared = o.filters * lined_filter(w);
  layout.slice_sums = slice_sums_floats(layout, w.rows, w.channels, threads);
  return layout;
}

Layout layout_of(const Program& program, const op::ConvolveWeightGradient& o, int threads) {
  const Window& w = o.window;
  if (const op::Embed* embed = small_embedding(program, o)) {
    // Shared are the packed embeddings and weights. A part should meet each token several times.
    return {.method = Method::lookup,
            .groups = at_most(threads, std::min(w.rows, embed->tokens / (4 * embed->vocabulary))),
            .shared = (embed->vocabulary + w.taps() * o.filters) * whole_vectors(w.channels),
            .work = whole_vectors(o.filters),
            .sums = table_floats(*embed, w, o.filters)};
  }
  const op::PoolBackward* unpool = sparse_pool_of(program, o.dy);
  const bool winograd = unpool == nullptr && suits_winograd(w, o.filters);
  if (winograd && is_wide(w.channels, o.filters))
    return wide_winograd_layout(w, tiles_of(w), 1, w.channels, o.filters, threads);
  Index filter_floats = unpool != nullptr ? lined_filter(w) : w.taps() * w.channels;
  if (winograd) filter_floats = kTilePoints * w.channels;
  const int splits = splits_for(o.filters, filter_floats, threads);
  const Index width = split_width(o.filters, splits);

  Layout layout = direct_layout(w, width, threads / splits);
  // Each slice passes over all sums, so it should bring them a full block of terms.
  layout.slice =
      std::max(layout.slice, slice_rows(w, threads / splits, w.output_cells(), kDepthBlock));
  layout.input = copy_floats(w, layout.slice);
  layout.work = std::min(layout.slice * w.output_cells(), kDepthBlock) * width;
  layout.sums = width * filter_floats;
  if (winograd) {
    layout = winograd_layout(w.rows * tiles_of(w), w.channels, width, threads / splits);
    layout.sums = kTilePoints * point_stride(width * w.channels);
  } else if (unpool != nullptr) {
    const Index row_floats = image_floats(w) + list_floats(*unpool);
    layout.method = Method::sparse;
    layout.slice = slice_rows(w, threads / splits, row_floats, kSparseSliceFloats);
    layout.input = copy_floats(w, layout.slice);
    layout.work = (width + 2) * point_stride(layout.slice * unpool->window.output_cells());
  }
  layout.splits = splits;
  return layout;
}

// Attention's `input` is a head's keys and values, its `work` the scores of a block of queries, and
// its `sums` the copies of those queries.
Layout layout_of(const Program& /*program*/, const op::Attend& o, int threads) {
  const op::Attention& a = o.attention;
  return {.groups = at_most(threads, a.rows * a.heads),
          .input = 2 * a.longest * point_stride(a.head_size),
          .work = round_up(a.longest, 4) * point_stride(kQueryBlock),
          .sums = kQueryBlock * a.head_size};
}

Layout layout_of(const Program& /*program*/, const op::AttendBackward& o, int threads) {
  const op::Attention& a = o.attention;
  return {.groups = at_most(threads, a.rows * a.key_heads),
          .input = 2 * a.longest * point_stride(a.head_size),
          .work = 2 * kKeyBlock * point_stride(kQueryBlock),
          .sums = 2 * kQueryBlock * (a.head_size + point_stride(a.head_size))};
}

bool has_sparse_gradient(const Program& program, const op::PoolBackward& unpool) {
  const Window& pool = unpool.window;
  if (unpool.kind != op::PoolKind::max || unpool.dx == program.result ||
      2 * pool.output_cells() > pool.input_cells() ||
      pool.input_cells() * pool.channels > kMostListed) {
    return false;
  }
  const auto takes_list = [&](const auto* o) {
    return o != nullptr && o->dy == unpool.dx && o->filters == pool.channels &&
           o->window.height.output == pool.height.input &&
           o->window.width.output == pool.width.input &&
           std::max(image_floats(o->window), o->filters * lined_filter(o->window)) <= kMostListed;
  };
  bool read = false;
  for (const Operation& operation : program.operations) {
    if (!reads(operation, unpool.dx)) continue;
    read = takes_list(std::get_if<op::ConvolveBackward>(&operation)) ||
           takes_list(std::get_if<op::ConvolveWeightGradient>(&operation));
    if (!read) return false;
  }
  return read;
}

const op::PoolBackward* sparse_pool_of(const Program& program, TensorId dx) {
  for (const Operation& operation : program.operations) {
    const auto* unpool = std::get_if<op::PoolBackward>(&operation);
    if (unpool != nullptr && unpool->dx == dx) {
      return has_sparse_gradient(program, *unpool) ? unpool : nullptr;
    }
  }
  return nullptr;
}

const op::Pool* fused_pool(const Program& program, TensorId y) {
  const std::vector<Operation>& list = program.operations;
  for (std::size_t i = 1; i < list.size(); ++i) {
    const auto* convolve = std::get_if<op::Convolve>(&list[i - 1]);
    const auto* pool = std::get_if<op::Pool>(&list[i]);
    if (convolve == nullptr || pool == nullptr || convolve->y != y || pool->x != y) continue;
    // Where the convolution's input dies with it, the pool's results may have taken its place.
    const bool apart =
        !overlap(program, convolve->x, pool->y) && !overlap(program, convolve->x, pool->choice);
    const bool sliced = pool->window.rows == convolve->window.rows &&
                        !suits_winograd(convolve->window, convolve->filters);
    return has_one_reader(program, y) && apart && sliced ? pool : nullptr;
  }
  return nullptr;
}

}  // namespace gpurun::cpu
