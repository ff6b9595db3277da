#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "common/core/error.h"

namespace gpurun {

/// Calls `work` with the number of each file, on up to `threads` threads. Returns what is wrong
/// with those that fail, in their order. `progressed` may be empty; it gets the number of finished
/// files, on the caller's thread.
std::vector<Diagnosis> for_each_file(std::size_t files, int threads,
                                     const std::function<void(std::size_t)>& work,
                                     const std::function<void(std::int64_t)>& progressed);

}  // namespace gpurun
