#pragma once

namespace gpurun {

/// Random changes to rows that are images of `height` x `width` x `channels`.
struct Augmentation {
  int height = 0, width = 0, channels = 0;
  bool flip = false;  ///< Left to right, for half of the rows.
  int shift = 0;      ///< The most pixels in each direction; less than the height and the width.
  /// The least share of its area that a random resized crop keeps of an image; 1 for none.
  float crop = 1;

  [[nodiscard]] constexpr bool any() const { return flip || shift > 0 || crop < 1; }
};

/// The last thing done to an image's values: value * gain + shift, by channel.
struct ChannelScaling {
  static constexpr int kMostChannels = 3;
  int channels = 0;  ///< 0 for none.
  float gain[kMostChannels] = {};
  float shift[kMostChannels] = {};
};

}  // namespace gpurun
