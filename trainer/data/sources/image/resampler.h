#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "common/core/shape.h"
#include "trainer/data/sources/image/decoder.h"

namespace gpurun {

/// Turns the rows of one image into a record as a decoder delivers them, so that its memory goes
/// by the record's size and not by the image's.
///
/// Transparency is laid over a grey, and colour becomes grey by ITU-R 601's weights. The whole
/// image is stretched to the record's size with a triangle filter, which widens as the image
/// shrinks so that every pixel counts.
class Resampler {
 public:
  /// The image is `width` x `height` as stored; `orientation` is EXIF's, from 1 to 8. Its rows may
  /// come reduced: by `reduction` along both axes, rounded up.
  Resampler(const Shape& shape, const ImageTones& tones, int width, int height, int orientation,
            int reduction = 1);

  /// Each row is given once, in any order. `channels` is 1 (grey) or 3 (RGB), plus 1 for alpha.
  void add_row(int y, const std::uint8_t* pixels, int channels);
  void finish(std::span<std::byte> record);

 private:
  /// The source pixels that make up one pixel of the result, along one axis.
  struct Window {
    int first = 0;
    std::vector<float> weights;

    [[nodiscard]] int end() const { return first + static_cast<int>(weights.size()); }
  };
  void take_row(const std::uint8_t* pixels, int channels, std::span<std::uint8_t> to) const;
  static std::vector<Window> windows_of(double extent, int size);
  template <int Channels>
  void resample_row(int y);

  std::uint8_t background_;
  std::vector<std::uint8_t> stretched_;  ///< What each byte becomes; empty if they stay.
  int orientation_;
  int channels_;
  int width_;  ///< Of the result, before it is turned.
  int height_;
  int source_width_;
  std::vector<Window> across_;  ///< Empty if the size stays, as are the next four.
  std::vector<Window> down_;
  std::vector<std::uint8_t> source_row_;
  std::vector<float> row_;
  std::vector<float> sums_;
  std::vector<std::uint8_t> pixels_;
};

/// Whether an EXIF orientation swaps width and height.
[[nodiscard]] constexpr bool lies_on_its_side(int orientation) { return orientation >= 5; }

}  // namespace gpurun
