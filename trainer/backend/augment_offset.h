#pragma once

#include "common/core/philox.h"
#include "trainer/backend/arithmetic/elementary.h"
#include "trainer/program/augmentation.h"
#include "trainer/program/step_params.h"

namespace gpurun {

/// What augmentation does to one image after any crop: it is mirrored or not, and then moved.
struct AugmentOffset {
  bool mirrored;
  int down, right;
};

/// It depends on the row's position in the global batch, and not on the worker that holds it.
GPURUN_HOST_DEVICE AugmentOffset augment_offset_of(const Augmentation& augmentation,
                                                   const StepParams& params, unsigned row) {
  // The last word is Purpose::augment, which keeps these apart from all other streams.
  const PhiloxWords bits = philox(params.seed, {0, params.first_position + row, params.step, 5U});
  const unsigned long long choices = 2ULL * static_cast<unsigned>(augmentation.shift) + 1;
  return {augmentation.flip && bits.x >> 31U != 0,
          static_cast<int>(bits.y * choices >> 32U) - augmentation.shift,
          static_cast<int>(bits.z * choices >> 32U) - augmentation.shift};
}

/// The index in the record of the pixel that is shown at `y`, `x`; or -1 if none is.
GPURUN_HOST_DEVICE int source_pixel(const Augmentation& augmentation, const AugmentOffset& offset,
                                    int y, int x) {
  const int line = y - offset.down;
  const int column = x - offset.right;
  if (line < 0 || line >= augmentation.height || column < 0 || column >= augmentation.width) {
    return -1;
  }
  return line * augmentation.width + (offset.mirrored ? augmentation.width - 1 - column : column);
}

/// The stretch of an image's height or width that a crop keeps, in shares of the whole.
struct CropSpan {
  float start, size;
};
struct Crop {
  CropSpan down, across;
};

/// Its area is uniform, and its proportions, against the image's own, are log-uniform from 3/4 to
/// 4/3 as far as that area then fits. Its edges need not lie between pixels.
GPURUN_HOST_DEVICE Crop crop_of(const Augmentation& augmentation, const StepParams& params,
                                unsigned row) {
  constexpr float kLogOfWidest = 0.287682072F;
  const PhiloxWords bits = philox(params.seed, {1, params.first_position + row, params.step, 5U});
  const float area = augmentation.crop + (1.0F - augmentation.crop) * unit_interval(bits.x);
  const float drawn =
      math::sqrt(area * math::exp((2.0F * unit_interval(bits.y) - 1.0F) * kLogOfWidest));
  const float width = drawn > 1.0F ? 1.0F : (drawn < area ? area : drawn);
  const float height = area / width;
  return {{(1.0F - height) * unit_interval(bits.z), height},
          {(1.0F - width) * unit_interval(bits.w), width}};
}

/// Two neighbouring lines or columns of the record, and the second's weight in their blend.
struct Neighbours {
  int first, second;
  float weight;

  [[nodiscard]] GPURUN_HOST_DEVICE float blend(float of_first, float of_second) const {
    return of_first + weight * (of_second - of_first);
  }
};

/// Those around the middle of line or column `at`, once the span is stretched over all `count`.
GPURUN_HOST_DEVICE Neighbours neighbours_of(const CropSpan& span, int count, int at) {
  const float middle =
      span.start * static_cast<float>(count) + span.size * (static_cast<float>(at) + 0.5F) - 0.5F;
  const float place = middle < 0.0F ? 0.0F : middle;
  const int whole = static_cast<int>(place);
  const int first = whole < count ? whole : count - 1;
  return {first, first + 1 < count ? first + 1 : first, place - static_cast<float>(first)};
}

}  // namespace gpurun
