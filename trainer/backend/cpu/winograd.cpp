#include "trainer/backend/cpu/winograd.h"

#include <vector>

#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/patches.h"

namespace gpurun::cpu {
namespace {

/// What lies beyond an image's edge is read from zeros and written to a cell that nobody reads.
using Cell = std::array<float, kMostWinogradChannels>;
constexpr Cell kZeros{};

/// A tile's row, and its first output cell.
struct Tile {
  Index row, top, left;
};

/// The tiles that cover a window's outputs, numbered through all rows.
struct Tiling {
  explicit Tiling(const Window& w)
      : side(winograd_tile(w.width.size)),
        across(divide_up(w.width.output, side)),
        in_row(divide_up(w.height.output, side) * across),
        count(w.rows * in_row) {}

  [[nodiscard]] Tile operator[](Index i) const {
    return {i / in_row, i % in_row / across * side, i % across * side};
  }

  Index side, across, in_row, count;
};

/// A tensor [rows, height, width, channels], whose tiles start `top` and `left` cells outside it.
template <typename Float>
struct Images {
  Float* data;
  Index height, width, channels;
  Index top = 0, left = 0;

  template <std::size_t Side>
  [[nodiscard]] Square<Float, Side> square(const Tile& tile, Float* outside) const {
    Square<Float, Side> cells;
    auto cell = cells.begin();
    for (Index i = tile.top - top; cell != cells.end(); ++i) {
      for (Index j = tile.left - left; j < tile.left - left + Index{Side}; ++j) {
        const bool inside = i >= 0 && i < height && j >= 0 && j < width;
        *cell++ = inside ? data + ((tile.row * height + i) * width + j) * channels : outside;
      }
    }
    return cells;
  }

  /// The lines that the squares of so many tiles from `first` on reach into, to be fetched during
  /// `steps` tiles of products.
  [[nodiscard]] Lookahead lines(const Tiling& tiles, Index first, Index count, Index side,
                                Index steps) const {
    // A slice of a very wide image needs only a small part of its lines.
    if (first >= tiles.count || count < tiles.across) return {};
    const auto at = [&](const Tile& tile, Index down) {
      const Index line = std::clamp<Index>(tile.top + down - top, 0, height);
      return data + (tile.row * height + line) * width * channels;
    };
    const Tile last = tiles[std::min(first + count, tiles.count) - 1];
    return lookahead(at(tiles[first], 0), at(last, side), steps);
  }
};

Images<const float> inputs_of(const Window& w, const float* x) {
  return {x, w.height.input, w.width.input, w.channels, w.height.pad, w.width.pad};
}

template <std::size_t Size, typename Float>
Square<Float, Size> taps_from(Float* first, Index stride) {
  Square<Float, Size> taps;
  for (std::size_t tap = 0; tap < taps.size(); ++tap)
    taps[tap] = first + static_cast<Index>(tap) * stride;
  return taps;
}

/// The points of a slice's tiles: 36 matrices [tiles, channels].
struct Matrices {
  Matrices(float* room, Index floats, Index used_channels)
      : first(room),
        stride(floats / kTilePoints),
        line(whole_vectors(used_channels)),
        channels(used_channels) {}

  [[nodiscard]] Points of_tile(Index i) const { return {first + i * line, stride, channels}; }
  [[nodiscard]] float* at(Index point) const { return first + point * stride; }

  float* first;
  Index stride, line, channels;
};

/// `o` over the weights that pack_tap(tap, packed) gives, as [channels, filters] for each tap.
template <std::size_t Size, typename PackTap>
Task correlate_by(const op::Convolve& o, const Binding& binding, const Scratch& scratch,
                  const PackTap& pack_tap) {
  constexpr Index kTaps = Size * Size;
  constexpr std::size_t kTile = WinogradKernels<Size>::kTile;
  const Window& w = o.window;
  return [=, &kernels = binding.kernels,
          transforms = std::get<WinogradKernels<Size>>(binding.kernels.winograd), tiles = Tiling(w),
          depth = multiples(w.channels, 1), x = inputs_of(w, binding.at(o.x)),
          bias = binding.at(o.bias),
          y = Images<float>{binding.at(o.y), w.height.output, w.width.output, o.filters}](
             const Batch&) {
    const Layout& layout = scratch.layout();
    const Index stride = layout.shared / (kTilePoints + kTaps);
    float* const weights = scratch.shared();
    float* const taps = weights + kTilePoints * stride;
    const int threads = threads_for(layout.shared);
    for_each_slice(threads, kTaps, 1, [&](int /*part*/, Index tap, Index /*taps*/) {
      pack_tap(tap, taps + tap * stride);
    });
    // Packed matrices are alike, so they are spread element by element.
    for_each_slice(threads, w.channels * round_up(o.filters, kernels.lanes), 64 * kWidest,
                   [&](int /*part*/, Index first, Index count) {
                     transforms.spread_weights(taps_from<Size, const float>(taps + first, stride),
                                               {weights + first, stride, count});
                   });
    for_each_slice_with_next(
        layout.groups, tiles.count, layout.slice,
        [&](int part, Index first, Index count, Index next) {
          const Matrices inputs(scratch.input(part), layout.input, w.channels);
          const Matrices outputs(scratch.work(part), layout.work, o.filters);
          for (Index i = 0; i < count; ++i) {
            transforms.spread_input(x.template square<6>(tiles[first + i], kZeros.data()),
                                    inputs.of_tile(i));
          }
          const Index steps = kTilePoints * tiles_in(kernels.dense, count, o.filters);
          std::array ahead = {x.lines(tiles, next, layout.slice, 6, steps),
                              y.lines(tiles, first, count, kTile, steps)};
          for (Index point = 0; point < kTilePoints; ++point) {
            kernels.dense.multiply({.m = count,
                                    .n = round_up(o.filters, kernels.lanes),
                                    .k = w.channels,
                                    .a = inputs.at(point),
                                    .a_rows = {.stride = inputs.line},
                                    .a_depth = depth.data(),
                                    .b = weights + point * stride,
                                    .c = outputs.at(point),
                                    .c_rows = {.stride = outputs.line},
                                    .ahead = &ahead});
          }
          Cell unread;
          for (Index i = 0; i < count; ++i) {
            transforms.gather_output(outputs.of_tile(i), bias, o.relu,
                                     y.template square<kTile>(tiles[first + i], unread.data()));
          }
        });
  };
}

template <typename PackTap>
Task correlate(const op::Convolve& o, const Binding& binding, const Scratch& scratch,
               const PackTap& pack_tap) {
  return o.window.width.size == 3 ? correlate_by<3>(o, binding, scratch, pack_tap)
                                  : correlate_by<5>(o, binding, scratch, pack_tap);
}

/// The parts add up the gradients of the filters' points, which are gathered once at the end.
template <std::size_t Size>
Task weight_gradient(const op::ConvolveWeightGradient& o, const Binding& binding,
                     const Scratch& scratch) {
  constexpr Index kTaps = Size * Size;
  constexpr std::size_t kTile = WinogradKernels<Size>::kTile;
  const Window& w = o.window;
  const Layout layout = scratch.layout();
  const Index width = split_width(o.filters, layout.splits);
  const Index stride = layout.sums / kTilePoints;
  return [=, &kernels = binding.kernels,
          transforms = std::get<WinogradKernels<Size>>(binding.kernels.winograd), tiles = Tiling(w),
          depth = multiples(layout.slice, width), x = inputs_of(w, binding.at(o.x)),
          all_dy = binding.at(o.dy), dweights = binding.at(o.dweights)](const Batch&) {
    for_each_part(layout.parts(), [&](int part) {
      const Share share = scratch.share(part, tiles.count, o.filters);
      const Images<const float> dy{all_dy + share.first_filter, w.height.output, w.width.output,
                                   o.filters};
      const Matrices inputs(scratch.input(part), layout.input, w.channels);
      Matrices gradients(scratch.work(part), layout.work, width);
      gradients.channels = share.filters;
      for (Index first = share.first_row; first < share.end_row; first += layout.slice) {
        const Index count = std::min(layout.slice, share.end_row - first);
        for (Index i = 0; i < count; ++i) {
          const Tile tile = tiles[first + i];
          transforms.spread_input(x.template square<6>(tile, kZeros.data()), inputs.of_tile(i));
          transforms.spread_gradient(dy.template square<kTile>(tile, kZeros.data()),
                                     gradients.of_tile(i));
        }
        const Index steps = kTilePoints * tiles_in(kernels.dense, share.filters, w.channels);
        std::array ahead = {x.lines(tiles, first + count, count, 6, steps),
                            dy.lines(tiles, first + count, count, kTile, steps)};
        for (Index point = 0; point < kTilePoints; ++point) {
          kernels.dense.multiply({.m = share.filters,
                                  .n = w.channels,
                                  .k = count,
                                  .a = gradients.at(point),
                                  .a_rows = {.stride = 1},
                                  .a_depth = depth.data(),
                                  .b = inputs.at(point),
                                  .b_stride = inputs.line,
                                  .c = scratch.sums(part) + point * stride,
                                  .c_rows = {.stride = w.channels},
                                  .accumulate = first > share.first_row,
                                  .ahead = &ahead});
        }
      }
    });
    scratch.add_up_groups();
    parallel_for(o.filters, kTilePoints * w.channels, [&](Index begin, Index end) {
      std::array<float, kTaps * kMostWinogradChannels> sums;
      for (Index filter = begin; filter < end; ++filter) {
        float* points =
            scratch.sums(static_cast<int>(filter / width)) + filter % width * w.channels;
        transforms.gather_weights({points, stride, w.channels},
                                  taps_from<Size>(sums.data(), w.channels));
        float* gradient = dweights + filter * kTaps * w.channels;
        for (Index i = 0; i < kTaps * w.channels; ++i) {
          gradient[i] = sums[static_cast<std::size_t>(i)] + (o.accumulate ? gradient[i] : 0);
        }
      }
    });
  };
}

WindowAxis reversed(const WindowAxis& s) {
  return {.input = s.output, .output = s.input, .size = s.size, .pad = s.size - 1 - s.pad};
}

}  // namespace

Task winograd_task(const op::Convolve& o, const Binding& binding, const Scratch& scratch) {
  const Index channels = o.window.channels;
  return correlate(
      o, binding, scratch,
      [=, &kernels = binding.kernels, weights = binding.at(o.weights)](Index tap, float* packed) {
        kernels.dense.pack_transposed(weights + tap * channels, o.window.taps() * channels,
                                      channels, o.filters, packed);
      });
}

/// The gradient is a convolution too, with the filters turned round and their channels exchanged.
Task winograd_task(const op::ConvolveBackward& o, const Binding& binding, const Scratch& scratch) {
  const Window& w = o.window;
  const op::Convolve back{.window = {w.rows, o.filters, reversed(w.height), reversed(w.width)},
                          .filters = w.channels,
                          .x = o.dy,
                          .y = o.dx};
  return correlate(
      back, binding, scratch,
      [=, &kernels = binding.kernels, weights = binding.at(o.weights)](Index tap, float* packed) {
        kernels.dense.pack(weights + (w.taps() - 1 - tap) * w.channels, w.taps() * w.channels,
                           o.filters, w.channels, packed);
      });
}

Task winograd_task(const op::ConvolveWeightGradient& o, const Binding& binding,
                   const Scratch& scratch) {
  return o.window.width.size == 3 ? weight_gradient<3>(o, binding, scratch)
                                  : weight_gradient<5>(o, binding, scratch);
}

}  // namespace gpurun::cpu
