#pragma once

#include <filesystem>

#include "runner/report/page/frame.h"

namespace gpurun::page {

/// Compares the trials in a sweep's folder.
[[nodiscard]] Page sweep_page(const std::filesystem::path& folder);

}  // namespace gpurun::page
