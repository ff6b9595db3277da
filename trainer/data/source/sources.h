#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/data/split.h"

namespace gpurun {

/// The files that a job reads, with folders and globs expanded.
struct Sources {
  std::array<SourceSpec, kSplits.size()> by_split;
  std::vector<Notice> notices;

  [[nodiscard]] const SourceSpec& operator[](Split split) const {
    return by_split[static_cast<std::size_t>(split)];
  }
};

/// Every file in the result exists, and all splits are of one kind: tables or arrays.
[[nodiscard]] Sources find_sources(const DataRequest& request);

}  // namespace gpurun
