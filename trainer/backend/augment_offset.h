#pragma once

#include "common/core/philox.h"
#include "trainer/program/augmentation.h"
#include "trainer/program/step_params.h"

namespace gpurun {

/// What augmentation does to one image: it is mirrored or not, and then moved.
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

}  // namespace gpurun
