#include "trainer/backend/cpu/wide_winograd.h"

#include <span>
#include <vector>

#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/patches.h"

namespace gpurun::cpu {
namespace {

/// The last block also takes a rest that is too narrow for the transforms.
std::vector<Span> blocks_of(Index channels, Index width) {
  std::vector<Span> blocks;
  for (Index first = 0; first + kWidest <= channels; first += width) {
    const Index left = channels - first;
    blocks.push_back({first, left < width + kWidest ? left : width});
  }
  return blocks;
}

/// What the convolution and its weight gradient have in common.
template <std::size_t Size>
struct WideLayer {
  template <typename Op>
  WideLayer(const Op& o, const Binding& binding, const Scratch& memory)
      : kernels(&binding.kernels),
        transforms(std::get<WinogradKernels<Size>>(binding.kernels.winograd)),
        scratch(memory),
        tiles(o.window),
        x(inputs_of(o.window, binding.at(o.x))),
        channel_blocks(blocks_of(o.window.channels, kChannelBlock)),
        filter_blocks(blocks_of(o.filters, filter_block(o.filters, binding.threads))),
        pieces(block_pieces(o.filters, binding.threads)) {}

  /// The band's points for a block of channels.
  [[nodiscard]] Matrices inputs(Span channels) const {
    const Index floats = block_floats(scratch.layout().slice);
    return {scratch.shared() + channels.first / kChannelBlock * floats, floats, channels.count};
  }

  /// Calls task(part, band, filters, piece) for each piece of each block of filters, once a band's
  /// points are there.
  template <typename Body>
  void for_each_band(const Body& task) const {
    const int parts = scratch.layout().parts();
    const Index most = divide_up(tiles.count, divide_up(tiles.count, scratch.layout().slice));
    for (Index first = 0; first < tiles.count; first += most) {
      const Span band{first, std::min(most, tiles.count - first)};
      for_each_slice(parts, band.count, 4, [&](int /*part*/, Index done, Index count) {
        for (Index i = done; i < done + count; ++i) spread_input(band, i);
      });
      for_each_slice(
          parts, std::ssize(filter_blocks) * pieces, 1, [&](int part, Index i, Index /*count*/) {
            task(part, band, filter_blocks[static_cast<std::size_t>(i / pieces)], i % pieces);
          });
    }
  }

  /// A piece's share of so many items.
  [[nodiscard]] Span piece_of(Index count, Index piece) const {
    const Index first = count * piece / pieces;
    return {first, count * (piece + 1) / pieces - first};
  }

  void spread_input(Span band, Index i) const {
    for (const Span channels : channel_blocks) {
      const Images<const float> block = x.from_channel(channels.first);
      transforms.spread_input(block.square<6>(tiles[band.first + i], kZeros.data()),
                              inputs(channels).of_tile(i));
    }
  }

  static constexpr Index kTaps = Size * Size;
  static constexpr std::size_t kTile = WinogradKernels<Size>::kTile;

  const Kernels* kernels;
  WinogradKernels<Size> transforms;
  Scratch scratch;
  Tiling tiles;
  Images<const float> x;
  std::vector<Span> channel_blocks, filter_blocks;
  Index pieces;
};

/// The matrices of the point after `point`, to be fetched during so many tiles of a product.
std::array<Lookahead, 2> next_points(const Matrices& one, const Matrices& other, Index point,
                                     Index rows, Index steps) {
  if (point + 1 == kTilePoints) return {};
  const auto next = [&](const Matrices& of) {
    return lookahead(of.at(point + 1), of.at(point + 1) + rows * of.line, steps);
  };
  return {next(one), next(other)};
}

/// Its pieces are of the tiles.
template <std::size_t Size>
Task wide_correlation(const op::Convolve& o, const Binding& binding, const Scratch& scratch,
                      const PackTap& pack_tap) {
  using Layer = WideLayer<Size>;
  return [=, layer = Layer(o, binding, scratch), depth = multiples(kChannelBlock + kWidest, 1),
          bias = binding.at(o.bias),
          all_y = outputs_of(o.window, o.filters, binding.at(o.y))](const Batch&) {
    layer.for_each_band([&](int part, Span whole, Span filters, Index piece) {
      const Span band = layer.piece_of(whole.count, piece);
      if (band.count == 0) return;
      const Matrices outputs(scratch.sums(part), scratch.layout().sums, filters.count);
      const Index stride = scratch.layout().work / kTilePoints;
      const Index width = round_up(filters.count, layer.kernels->lanes);
      float* const taps = scratch.input(part);
      float* const weights = scratch.work(part);
      for (const Span channels : layer.channel_blocks) {
        for (Index tap = 0; tap < Layer::kTaps; ++tap)
          pack_tap(tap, channels, filters, taps + tap * stride);
        layer.transforms.spread_weights(taps_from<Size, const float>(taps, stride),
                                        {weights, stride, channels.count * width});
        Matrices inputs = layer.inputs(channels);
        inputs.first += band.first * inputs.line;
        const Index steps = tiles_in(layer.kernels->dense, band.count, width);
        for (Index point = 0; point < kTilePoints; ++point) {
          std::array ahead = next_points(inputs, outputs, point, band.count, steps);
          Product product = output_product(inputs, weights + point * stride, outputs, point,
                                           band.count, layer.kernels->lanes, depth.data());
          product.accumulate = channels.first > 0;
          product.ahead = ahead;
          layer.kernels->dense.multiply(product);
        }
      }
      const Images<float> y = all_y.from_channel(filters.first);
      Cell unread;
      for (Index i = 0; i < band.count; ++i) {
        layer.transforms.gather_output(
            outputs.of_tile(i), bias != nullptr ? bias + filters.first : nullptr, o.relu,
            y.square<Layer::kTile>(layer.tiles[whole.first + band.first + i], unread.data()));
      }
    });
  };
}

/// Its pieces are of the blocks of channels.
template <std::size_t Size>
Task wide_weight_gradient(const op::ConvolveWeightGradient& o, const Binding& binding,
                          const Scratch& scratch) {
  using Layer = WideLayer<Size>;
  const Layer layer(o, binding, scratch);
  // Only the last block of filters has lines of another length.
  const auto depth_for = [&](Span filters) {
    return multiples(scratch.layout().slice, whole_vectors(filters.count));
  };
  return [=, usual = depth_for(layer.filter_blocks.front()),
          last = depth_for(layer.filter_blocks.back()),
          all_dy = outputs_of<const float>(o.window, o.filters, binding.at(o.dy)),
          dweights = binding.at(o.dweights)](const Batch&) {
    layer.for_each_band([&](int part, Span band, Span filters, Index piece) {
      const auto [first, blocks] = layer.piece_of(std::ssize(layer.channel_blocks), piece);
      if (blocks == 0) return;
      const Matrices gradients(scratch.sums(part), scratch.layout().sums, filters.count);
      const Images<const float> dy = all_dy.from_channel(filters.first);
      for (Index i = 0; i < band.count; ++i) {
        layer.transforms.spread_gradient(
            dy.square<Layer::kTile>(layer.tiles[band.first + i], kZeros.data()),
            gradients.of_tile(i));
      }
      const std::vector<Index>& depth = filters.first + filters.count < o.filters ? usual : last;
      for (const Span channels : std::span(layer.channel_blocks.data() + first, blocks)) {
        const Matrices inputs = layer.inputs(channels);
        const Matrices sums(scratch.work(part), scratch.layout().work, channels.count);
        const Index steps = tiles_in(layer.kernels->dense, filters.count, channels.count);
        for (Index point = 0; point < kTilePoints; ++point) {
          std::array ahead = next_points(inputs, gradients, point, band.count, steps);
          Product product =
              gradient_product(gradients, inputs, sums, point, band.count, depth.data());
          product.ahead = ahead;
          layer.kernels->dense.multiply(product);
        }
        const auto gather = [&, all = o.window.channels](Index begin, Index end) {
          for (Index i = begin; i < end; ++i) {
            gather_filter(layer.transforms, sums.of_tile(i), all, o.accumulate || band.first > 0,
                          dweights + (filters.first + i) * Layer::kTaps * all + channels.first);
          }
        };
        vectorized(gather, 0, filters.count);
      }
    });
  };
}

}  // namespace

Task wide_winograd_task(const op::Convolve& o, const Binding& binding, const Scratch& scratch,
                        const PackTap& pack_tap) {
  return o.window.width.size == 3 ? wide_correlation<3>(o, binding, scratch, pack_tap)
                                  : wide_correlation<5>(o, binding, scratch, pack_tap);
}

Task wide_winograd_task(const op::ConvolveWeightGradient& o, const Binding& binding,
                        const Scratch& scratch) {
  return o.window.width.size == 3 ? wide_weight_gradient<3>(o, binding, scratch)
                                  : wide_weight_gradient<5>(o, binding, scratch);
}

}  // namespace gpurun::cpu
