#pragma once

namespace gpurun {

/// Random changes to rows that are images of `height` x `width` x `channels`.
struct Augmentation {
  int height = 0, width = 0, channels = 0;
  bool flip = false;  ///< Left to right, for half of the rows.
  int shift = 0;      ///< The most pixels in each direction; less than the height and the width.

  [[nodiscard]] constexpr bool any() const { return flip || shift > 0; }
};

}  // namespace gpurun
