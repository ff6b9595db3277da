#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runner/devices/probe_results.h"

namespace gpurun {

inline constexpr const char* kLibraryPathVariable = "GPURUN_CUDA_LIBRARY_PATH";

/// The value of an environment variable, as the workers will see it.
using Environment = std::function<std::optional<std::string>(const std::string& name)>;

/// The file names that "cublas", "cudnn" or "nccl" has.
[[nodiscard]] std::vector<std::string> library_files(const std::string& library);

/// Finds every copy of `libraries`, without loading any. `root` holds `etc`, `usr` and `opt`.
[[nodiscard]] LibrarySearch search_libraries(const std::vector<std::string>& libraries,
                                             const Environment& environment,
                                             const std::filesystem::path& root = "/");

}  // namespace gpurun
