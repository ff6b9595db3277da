#pragma once

#include <string>

namespace gpurun {

inline constexpr const char* kSampleTarget = "fruit";

/// A small made-up CSV table, always the same, with numbers, gaps and a category.
[[nodiscard]] std::string sample_table();

}  // namespace gpurun
