#include "trainer/backend/cpu/winograd.h"

#include <vector>

#include "trainer/backend/cpu/epilogue.h"
#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/patches.h"
#include "trainer/backend/cpu/wide_winograd.h"
#include "trainer/backend/cpu/winograd_tiles.h"

namespace gpurun::cpu {
namespace {

/// `o` over the weights that `pack_tap` gives.
template <std::size_t Size>
Task correlate_by(const op::Convolve& o, const Binding& binding, const Scratch& scratch,
                  const std::optional<Reduction>& then, const PackTap& pack_tap) {
  constexpr Index kTaps = Size * Size;
  constexpr std::size_t kTile = WinogradKernels<Size>::kTile;
  const Window& w = o.window;
  return [=, &kernels = binding.kernels,
          transforms = std::get<WinogradKernels<Size>>(binding.kernels.winograd), tiles = Tiling(w),
          depth = multiples(w.channels, 1), x = inputs_of(w, binding.at(o.x)),
          bias = binding.at(o.bias), y = outputs_of(w, o.filters, binding.at(o.y)),
          epilogue = Epilogue(then, scratch, Tiling(w).count)](const Batch&) {
    const Layout& layout = scratch.layout();
    const Index stride = layout.shared / (kTilePoints + kTaps);
    float* const weights = scratch.shared();
    float* const taps = weights + kTilePoints * stride;
    const int threads = threads_for(layout.shared);
    for_each_slice(threads, kTaps, 1, [&](int /*part*/, Index tap, Index /*taps*/) {
      pack_tap(tap, {0, w.channels}, {0, o.filters}, taps + tap * stride);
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
          std::vector ahead =
              epilogue.with_operands(y.lines(tiles, first, count, kTile, steps), y.data);
          ahead.push_back(x.lines(tiles, next, layout.slice, 6, steps));
          for (Index point = 0; point < kTilePoints; ++point) {
            Product product = output_product(inputs, weights + point * stride, outputs, point,
                                             count, kernels.lanes, depth.data());
            product.ahead = ahead;
            kernels.dense.multiply(product);
          }
          Cell unread;
          for (Index i = 0; i < count; ++i) {
            transforms.gather_output(outputs.of_tile(i), bias, o.relu,
                                     y.template square<kTile>(tiles[first + i], unread.data()));
          }
          epilogue.add_slice(first,
                             [&](const auto& add) { y.for_each_run(tiles, first, count, add); });
        });
    epilogue.finish();
  };
}

Task correlate(const op::Convolve& o, const Binding& binding, const Scratch& scratch,
               const std::optional<Reduction>& then, const PackTap& pack_tap) {
  if (scratch.layout().method == Method::wide_winograd)
    return wide_winograd_task(o, binding, scratch, pack_tap);
  return o.window.width.size == 3 ? correlate_by<3>(o, binding, scratch, then, pack_tap)
                                  : correlate_by<5>(o, binding, scratch, then, pack_tap);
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
  const auto sums_of = [=](int part) {
    Matrices sums(scratch.sums(part), layout.sums, w.channels);
    sums.line = w.channels;
    return sums;
  };
  return [=, &kernels = binding.kernels,
          transforms = std::get<WinogradKernels<Size>>(binding.kernels.winograd), tiles = Tiling(w),
          depth = multiples(layout.slice, width), x = inputs_of(w, binding.at(o.x)),
          all_dy = outputs_of<const float>(w, o.filters, binding.at(o.dy)),
          dweights = binding.at(o.dweights)](const Batch&) {
    for_each_part(layout.parts(), [&](int part) {
      const Share share = scratch.share(part, tiles.count, o.filters);
      const Images<const float> dy = all_dy.from_channel(share.first_filter);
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
          Product product =
              gradient_product(gradients, inputs, sums_of(part), point, count, depth.data());
          product.accumulate = first > share.first_row;
          product.ahead = ahead;
          kernels.dense.multiply(product);
        }
      }
    });
    scratch.add_up_groups();
    parallel_for(o.filters, kTilePoints * w.channels, [&](Index begin, Index end) {
      for (Index filter = begin; filter < end; ++filter) {
        gather_filter(transforms, sums_of(static_cast<int>(filter / width)).of_tile(filter % width),
                      w.channels, o.accumulate, dweights + filter * kTaps * w.channels);
      }
    });
  };
}

WindowAxis reversed(const WindowAxis& s) {
  return {.input = s.output, .output = s.input, .size = s.size, .pad = s.size - 1 - s.pad};
}

}  // namespace

Task winograd_task(const op::Convolve& o, const Binding& binding, const Scratch& scratch,
                   const std::optional<Reduction>& then) {
  const Window& w = o.window;
  return correlate(
      o, binding, scratch, then,
      [=, stride = w.taps() * w.channels, &kernels = binding.kernels,
       weights = binding.at(o.weights)](Index tap, Span channels, Span filters, float* packed) {
        kernels.dense.pack_transposed(
            weights + filters.first * stride + tap * w.channels + channels.first, stride,
            channels.count, filters.count, packed);
      });
}

/// The gradient is a convolution too, with the filters turned round and their channels exchanged.
Task winograd_task(const op::ConvolveBackward& o, const Binding& binding, const Scratch& scratch,
                   const std::optional<Reduction>& then) {
  const Window& w = o.window;
  const op::Convolve back{.window = {w.rows, o.filters, reversed(w.height), reversed(w.width)},
                          .filters = w.channels,
                          .x = o.dy,
                          .y = o.dx};
  return correlate(
      back, binding, scratch, then,
      [=, stride = w.taps() * w.channels, &kernels = binding.kernels,
       weights = binding.at(o.weights)](Index tap, Span filters, Span channels, float* packed) {
        const Index place = (w.taps() - 1 - tap) * w.channels + channels.first;
        kernels.dense.pack(weights + filters.first * stride + place, stride, filters.count,
                           channels.count, packed);
      });
}

Task winograd_task(const op::ConvolveWeightGradient& o, const Binding& binding,
                   const Scratch& scratch) {
  if (scratch.layout().method == Method::wide_winograd)
    return wide_winograd_task(o, binding, scratch);
  return o.window.width.size == 3 ? weight_gradient<3>(o, binding, scratch)
                                  : weight_gradient<5>(o, binding, scratch);
}

}  // namespace gpurun::cpu
