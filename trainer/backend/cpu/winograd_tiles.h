#pragma once

#include <functional>

#include "trainer/backend/cpu/kernels/kernels.h"
#include "trainer/backend/cpu/scratch.h"

// Where the tiles of Winograd's method lie in the images, and their points in scratch memory.
namespace gpurun::cpu {

/// What lies beyond an image's edge is read from zeros and written to a cell that nobody reads.
using Cell = std::array<float, kMostWinogradChannels>;
inline constexpr Cell kZeros{};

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

  [[nodiscard]] Images from_channel(Index channel) const {
    return {data + channel, height, width, channels, top, left};
  }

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

  /// Calls body(begin, end) on the runs of cells that so many tiles from `first` on cover.
  template <typename Body>
  void for_each_run(const Tiling& tiles, Index first, Index count, const Body& body) const {
    const auto line_of = [&](Index i) { return tiles[i].row * height + tiles[i].top; };
    for (Index i = first, rest = count; rest > 0;) {
      const Tile tile = tiles[i];
      Index taken = std::min(rest, tiles.across - i % tiles.across);
      if (taken == tiles.across) {
        taken = rest / tiles.across * tiles.across;
        body(line_of(i) * width, line_of(i + taken) * width);
      } else {
        const Index cells = std::min(taken * tiles.side, width - tile.left);
        for (Index down = 0; down < std::min(tiles.side, height - tile.top); ++down) {
          const Index begin = (line_of(i) + down) * width + tile.left;
          body(begin, begin + cells);
        }
      }
      i += taken;
      rest -= taken;
    }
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

[[nodiscard]] inline Images<const float> inputs_of(const Window& w, const float* x) {
  return {x, w.height.input, w.width.input, w.channels, w.height.pad, w.width.pad};
}

template <typename Float>
[[nodiscard]] Images<Float> outputs_of(const Window& w, Index filters, Float* y) {
  return {y, w.height.output, w.width.output, filters};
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

/// One point of so many tiles' outputs, from their inputs and that point's packed weights.
[[nodiscard]] inline Product output_product(const Matrices& inputs, const float* weights,
                                            const Matrices& outputs, Index point, Index tiles,
                                            Index lanes, const Index* depth) {
  return {.m = tiles,
          .n = round_up(outputs.channels, lanes),
          .k = inputs.channels,
          .a = inputs.at(point),
          .a_rows = {.stride = inputs.line},
          .a_depth = depth,
          .b = weights,
          .c = outputs.at(point),
          .c_rows = {.stride = outputs.line}};
}

/// One point of the weights' gradient over so many tiles. `sums` has a line for each filter.
[[nodiscard]] inline Product gradient_product(const Matrices& gradients, const Matrices& inputs,
                                              const Matrices& sums, Index point, Index tiles,
                                              const Index* depth) {
  return {.m = gradients.channels,
          .n = inputs.channels,
          .k = tiles,
          .a = gradients.at(point),
          .a_rows = {.stride = 1},
          .a_depth = depth,
          .b = inputs.at(point),
          .b_stride = inputs.line,
          .c = sums.at(point),
          .c_rows = {.stride = sums.line}};
}

/// Gives some channels of a filter's gradient, whose taps are `tap_stride` apart, what their points
/// add up to.
template <std::size_t Size>
void gather_filter(const WinogradKernels<Size>& transforms, const Points& points, Index tap_stride,
                   bool accumulate, float* gradient) {
  constexpr Index kTaps = Size * Size;
  std::array<float, kTaps * kMostWinogradChannels> sums;
  transforms.gather_weights(points, taps_from<Size>(sums.data(), points.channels));
  for (Index tap = 0; tap < kTaps; ++tap, gradient += tap_stride) {
    const float* const own = sums.data() + tap * points.channels;
#pragma omp simd
    for (Index i = 0; i < points.channels; ++i)
      gradient[i] = own[i] + (accumulate ? gradient[i] : 0);
  }
}

/// Packs some of one tap's weights as [channels, filters].
using PackTap = std::function<void(Index tap, Span channels, Span filters, float* packed)>;

}  // namespace gpurun::cpu
