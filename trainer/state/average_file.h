#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "trainer/state/safetensors.h"

// The weights file of a job with folds. It holds each fold's own file, preprocessing included, and
// its model is the average of these members' predictions.
namespace gpurun {

[[nodiscard]] bool is_average(const SafetensorsFile& file);

/// Those of an average; of any other file, that file alone.
[[nodiscard]] std::vector<SafetensorsFile> members_of(const SafetensorsFile& file);

void write_average(std::span<const SafetensorsFile> members, const std::filesystem::path& path);

}  // namespace gpurun
