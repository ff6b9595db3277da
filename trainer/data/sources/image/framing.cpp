// The image is filtered along one axis, rounded to bytes, and then filtered along the other. Only
// what the crop keeps is worked out.
#include "trainer/data/sources/image/framing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

namespace gpurun {
namespace {

using Filter = ImageFraming::Filter;

/// Weights are whole numbers with so many binary places. Their sums of bytes then fit an int32.
constexpr int kWeightBits = 22;
constexpr std::int32_t kHalfByte = 1 << (kWeightBits - 1);

double weight_at(double distance, Filter filter) {
  const double x = std::abs(distance);
  if (filter == Filter::bilinear) return std::max(1 - x, 0.0);
  // Keys's cubic convolution, with a = -1/2.
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

std::uint8_t byte_of_sum(std::int32_t sum) {
  return static_cast<std::uint8_t>(std::clamp(sum >> kWeightBits, 0, 255));
}

/// The source pixels that make up one pixel of the record, along one axis. None for padding.
struct Taps {
  std::int64_t first = 0;
  std::vector<std::int32_t> weights;

  [[nodiscard]] std::int64_t end() const { return first + std::ssize(weights); }
};

/// Where the crop starts in the resized image; below 0 if it is padded.
std::int64_t crop_start(std::int64_t margin, bool rounds_to_even) {
  const std::int64_t below = margin >> 1;
  if (!rounds_to_even || margin % 2 == 0) return below;
  // torchvision pads more at the end, and transformers more at the start.
  return margin < 0 || below % 2 != 0 ? below + 1 : below;
}

/// For an axis of `source` pixels that becomes `resized`, and is then cropped to `kept`.
std::vector<Taps> taps_along(std::int64_t source, std::int64_t resized, std::int64_t kept,
                             const ImageFraming& framing) {
  const double step = static_cast<double>(source) / static_cast<double>(resized);
  // The filter widens as the image shrinks, so that every pixel counts.
  const double widening = std::max(step, 1.0);
  const double narrowing = 1 / widening;
  const double reach = (framing.filter == Filter::bilinear ? 1 : 2) * widening;
  const std::int64_t start = crop_start(resized - kept, framing.rounds_to_even);
  std::vector<Taps> all(kept);
  std::vector<double> exact;
  for (std::int64_t at = std::max<std::int64_t>(start, 0); at < std::min(start + kept, resized);
       ++at) {
    const double centre = (static_cast<double>(at) + 0.5) * step;
    Taps& taps = all[at - start];
    taps.first =
        std::max<std::int64_t>(static_cast<std::int64_t>(std::floor(centre - reach + 0.5)), 0);
    const auto end = std::min(static_cast<std::int64_t>(std::floor(centre + reach + 0.5)), source);
    exact.clear();
    double total = 0;
    for (std::int64_t i = taps.first; i < end; ++i) {
      total += exact.emplace_back(
          weight_at((static_cast<double>(i) - centre + 0.5) * narrowing, framing.filter));
    }
    taps.weights.reserve(exact.size());
    for (const double weight : exact) {
      taps.weights.push_back(
          static_cast<std::int32_t>(std::lround(weight / total * (1 << kWeightBits))));
    }
  }
  return all;
}

template <int Channels>
void filter_row(const std::uint8_t* row, std::span<const Taps> across, std::uint8_t* to) {
  for (const Taps& taps : across) {
    std::array<std::int32_t, Channels> sums;
    sums.fill(kHalfByte);
    const std::uint8_t* pixel = row + taps.first * Channels;
    for (const std::int32_t weight : taps.weights) {
#pragma GCC unroll 3
      for (std::int32_t& sum : sums) sum += weight * *pixel++;
    }
#pragma GCC unroll 3
    for (const std::int32_t sum : sums) *to++ = byte_of_sum(sum);
  }
}

/// `Count` neighbouring values of the rows of `taps`, which are `stride` apart.
template <int Count>
void filter_values(const std::uint8_t* values, std::int64_t stride, const Taps& taps,
                   std::uint8_t* to) {
  std::array<std::int32_t, Count> sums;
  sums.fill(kHalfByte);
  for (std::int64_t row = 0; const std::int32_t weight : taps.weights) {
    for (int i = 0; i < Count; ++i) sums[i] += weight * values[row + i];
    row += stride;
  }
  for (int i = 0; i < Count; ++i) to[i] = byte_of_sum(sums[i]);
}

/// Sets the row `to` from the same number of values in each row of `taps`.
void filter_down(const std::uint8_t* rows, std::int64_t stride, const Taps& taps,
                 std::span<std::uint8_t> to) {
  constexpr int kBlock = 32;  // With a fixed count, the compiler uses vectors.
  std::size_t at = 0;
  for (; at + kBlock <= to.size(); at += kBlock)
    filter_values<kBlock>(rows + at, stride, taps, &to[at]);
  for (; at < to.size(); ++at) filter_values<1>(rows + at, stride, taps, &to[at]);
}

/// The first source pixel that has a part in the record, and the end of those.
std::pair<std::int64_t, std::int64_t> extent_of(std::span<const Taps> all) {
  return {std::ranges::find_if(all, &Taps::end)->first,
          std::ranges::max_element(all, {}, &Taps::end)->end()};
}

}  // namespace

void frame_image(std::span<const std::byte> pixels, const Shape& from, const ImageFraming& framing,
                 const Shape& to, std::span<std::byte> record) {
  ensure(from.channels == to.channels && std::ssize(pixels) == from.count() &&
             std::ssize(record) == to.count(),
         "an image and its frame fit their shapes");
  const auto resized = [&](std::int64_t side, std::int64_t stretched) {
    if (framing.shorter_side == 0) return stretched;
    return framing.shorter_side * side / std::min(from.height, from.width);
  };
  const std::int64_t height = resized(from.height, framing.height);
  const std::int64_t width = resized(from.width, framing.width);
  const std::vector<Taps> down = taps_along(from.height, height, to.height, framing);
  const std::vector<Taps> across = taps_along(from.width, width, to.width, framing);

  const auto* source = reinterpret_cast<const std::uint8_t*>(pixels.data());
  auto* result = reinterpret_cast<std::uint8_t*>(record.data());
  const std::int64_t source_row = from.width * from.channels;
  const std::int64_t result_row = to.width * to.channels;
  const auto filter_across = to.channels == 1 ? filter_row<1> : filter_row<3>;
  // The order shows in the last bit. This is Pillow 13's; earlier ones begin across.
  if (from.height - height > std::max<std::int64_t>(2 * (from.width - width), 0)) {
    const auto [left, right] = extent_of(across);
    std::vector<std::uint8_t> row(source_row);
    const auto kept = std::span(row).subspan(left * to.channels, (right - left) * to.channels);
    for (std::int64_t y = 0; y < to.height; ++y) {
      filter_down(source + down[y].first * source_row + left * to.channels, source_row, down[y],
                  kept);
      filter_across(row.data(), across, result + y * result_row);
    }
    return;
  }
  const auto [top, bottom] = extent_of(down);
  std::vector<std::uint8_t> narrow((bottom - top) * result_row);
  for (std::int64_t y = top; y < bottom; ++y) {
    filter_across(source + y * source_row, across, &narrow[(y - top) * result_row]);
  }
  for (std::int64_t y = 0; y < to.height; ++y) {
    filter_down(&narrow[std::max<std::int64_t>(down[y].first - top, 0) * result_row], result_row,
                down[y], {result + y * result_row, result + (y + 1) * result_row});
  }
}

ImageFraming scaled_framing(ImageFraming framing, const Shape& usual, const Shape& to) {
  const auto scaled = [](std::int64_t side, std::int64_t now, std::int64_t before) {
    return side == 0 ? 0 : std::max<std::int64_t>((side * now + before / 2) / before, 1);
  };
  // Either side of the record may lie along an image's shorter one.
  framing.shorter_side = std::max(scaled(framing.shorter_side, to.height, usual.height),
                                  scaled(framing.shorter_side, to.width, usual.width));
  framing.height = scaled(framing.height, to.height, usual.height);
  framing.width = scaled(framing.width, to.width, usual.width);
  return framing;
}

}  // namespace gpurun
