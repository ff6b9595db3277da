#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "trainer/data/dataset.h"

namespace gpurun {

/// Resizes the `pixels` of an image of the shape `from`, and sets `record` to the middle of the
/// result, of the shape `to`. What the image does not cover is zero. Both have 1 or 3 channels.
///
/// The bytes are those of Pillow's `resize`, which published models were trained on.
void frame_image(std::span<const std::byte> pixels, const Shape& from, const ImageFraming& framing,
                 const Shape& to, std::span<std::byte> record);

/// The framing for records of the shape `to`, in proportion to that for `usual` ones.
[[nodiscard]] ImageFraming scaled_framing(ImageFraming framing, const Shape& usual,
                                          const Shape& to);

}  // namespace gpurun
