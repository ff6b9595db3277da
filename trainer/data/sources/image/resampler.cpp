#include "trainer/data/sources/image/resampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace gpurun {
namespace {

unsigned over(unsigned background, unsigned value, unsigned alpha) {
  return (value * alpha + background * (255 - alpha) + 127) / 255;
}

unsigned luma(unsigned red, unsigned green, unsigned blue) {
  return (red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16U;
}

/// Converts `count` pixels of `channels` to opaque ones of `wanted` channels.
void convert(const std::uint8_t* from, int channels, int count, std::uint8_t* to, int wanted,
             unsigned background) {
  if (channels == wanted) {
    std::memcpy(to, from, static_cast<std::size_t>(count) * channels);
    return;
  }
  const int step = channels >= 3 ? 1 : 0;
  for (int x = 0; x < count; ++x, from += channels, to += wanted) {
    std::array<unsigned, 3> rgb = {from[0], from[step], from[2 * step]};
    if (channels % 2 == 0) {
      for (unsigned& value : rgb) value = over(background, value, from[channels - 1]);
    }
    if (wanted == 1) rgb[0] = luma(rgb[0], rgb[1], rgb[2]);
    for (int c = 0; c < wanted; ++c) to[c] = static_cast<std::uint8_t>(rgb[c]);
  }
}

}  // namespace

Resampler::Resampler(const Shape& shape, const ImageTones& tones, int width, int height,
                     int orientation, int reduction)
    : background_(tones.background),
      orientation_(orientation),
      channels_(static_cast<int>(shape.channels)),
      width_(static_cast<int>(lies_on_its_side(orientation) ? shape.height : shape.width)),
      height_(static_cast<int>(lies_on_its_side(orientation) ? shape.width : shape.height)),
      source_width_((width + reduction - 1) / reduction),
      pixels_(shape.height * shape.width * shape.channels) {
  if (stretches_bytes(tones)) {
    for (std::uint16_t value = 0; value <= UINT8_MAX; ++value)
      stretched_.push_back(byte_of(value, tones));
  }
  if (width == width_ && height == height_ && reduction == 1) return;
  across_ = windows_of(static_cast<double>(width) / reduction, width_);
  down_ = windows_of(static_cast<double>(height) / reduction, height_);
  source_row_.resize(source_width_ * channels_);
  row_.resize(width_ * channels_);
  sums_.resize(pixels_.size());
}

std::vector<Resampler::Window> Resampler::windows_of(double extent, int size) {
  const double step = extent / size;
  const double radius = std::max(step, 1.0);
  const auto last = static_cast<int>(std::ceil(extent));
  std::vector<Window> windows(size);
  for (int i = 0; i < size; ++i) {
    Window& window = windows[i];
    const double centre = (i + 0.5) * step;
    window.first = std::max(static_cast<int>(std::lround(centre - radius)), 0);
    const int end = std::min(static_cast<int>(std::lround(centre + radius)), last);
    double total = 0;
    for (int at = window.first; at < end; ++at) {
      const double weight = std::max(1 - std::abs(at + 0.5 - centre) / radius, 0.0);
      total += window.weights.emplace_back(static_cast<float>(weight));
    }
    for (float& weight : window.weights) weight = static_cast<float>(weight / total);
  }
  return windows;
}

template <int Channels>
void Resampler::resample_row(int y) {
  float* to = row_.data();
  for (const Window& window : across_) {
    std::array<float, Channels> sum{};
    const std::uint8_t* from = source_row_.data() + window.first * Channels;
    for (const float weight : window.weights) {
      for (float& channel : sum) channel += weight * static_cast<float>(*from++);
    }
    to = std::ranges::copy(sum, to).out;
  }
  auto window = std::ranges::partition_point(down_, [y](const Window& w) { return w.end() <= y; });
  for (; window != down_.end() && window->first <= y; ++window) {
    const float weight = window->weights[y - window->first];
    float* sums = sums_.data() + (window - down_.begin()) * std::ssize(row_);
    for (const float value : row_) *sums++ += weight * value;
  }
}

void Resampler::take_row(const std::uint8_t* pixels, int channels,
                         std::span<std::uint8_t> to) const {
  convert(pixels, channels, static_cast<int>(to.size()) / channels_, to.data(), channels_,
          background_);
  if (stretched_.empty()) return;
  for (std::uint8_t& value : to) value = stretched_[value];
}

void Resampler::add_row(int y, const std::uint8_t* pixels, int channels) {
  if (across_.empty()) {
    take_row(pixels, channels,
             std::span(pixels_).subspan(y * width_ * channels_, width_ * channels_));
    return;
  }
  take_row(pixels, channels, source_row_);
  if (channels_ == 1) {
    resample_row<1>(y);
  } else {
    resample_row<3>(y);
  }
}

void Resampler::finish(std::span<std::byte> record) {
  std::ranges::transform(sums_, pixels_.begin(), [](float sum) {
    return static_cast<std::uint8_t>(std::min(sum + 0.5F, 255.0F));
  });
  if (orientation_ == 1) {
    std::memcpy(record.data(), pixels_.data(), pixels_.size());
    return;
  }
  // Every orientation mirrors none, one or both of the stored axes, and then may swap them.
  const bool mirror_x = orientation_ == 2 || orientation_ == 3 || orientation_ >= 7;
  const bool mirror_y =
      orientation_ == 3 || orientation_ == 4 || orientation_ == 6 || orientation_ == 7;
  const std::uint8_t* from = pixels_.data();
  for (int y = 0; y < height_; ++y) {
    for (int x = 0; x < width_; ++x, from += channels_) {
      const int column = mirror_x ? width_ - 1 - x : x;
      const int line = mirror_y ? height_ - 1 - y : y;
      const int at =
          lies_on_its_side(orientation_) ? column * height_ + line : line * width_ + column;
      std::memcpy(record.data() + at * channels_, from, channels_);
    }
  }
}

}  // namespace gpurun
