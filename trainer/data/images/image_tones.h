#pragma once

#include <span>
#include <string>

#include "trainer/data/images/decoder.h"

namespace gpurun {

/// One of the training files that are looked at before all are decoded.
struct SampledImage {
  std::string path;
  ImageHeader header;
};

/// The tones that keep visible what the training files at `paths` show, in records of `shape`.
/// `earlier` are kept as far as they do that.
[[nodiscard]] ImageTones fit_tones(const DataRequest& request, std::span<const std::string> paths,
                                   std::span<const SampledImage> sample, const Shape& shape,
                                   ImageTones earlier);

}  // namespace gpurun
